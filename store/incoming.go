package store

import (
	"archive/tar"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/twinmq/twinmq/internal/vfs"
)

// A copy is gathered in incoming/, beside whatever the directory holds. Once it is whole and accepted, a
// marker there says how far the exchange has come, so that a crash leaves the old store or the new.
const (
	incomingDirectory = "incoming"
	// While acceptedMarker exists the old files go, and while movingMarker does the new ones come.
	acceptedMarker, movingMarker = "accepted", "moving"
	markerMagic, markerVersion   = "TMQX", 1
	maxManifestSize              = 256 << 20
)

var (
	allParts   = []string{"checkpoint", "commitlog", "archive", "index", "consumequeue"}
	shardName  = regexp.MustCompile(`^[0-9a-f]{2}$`)
	storedName = regexp.MustCompile(`^(checkpoint|commitlog|archive|index|consumequeue/[0-9a-f]{2})/[0-9a-z][0-9a-z.-]{0,63}$`)
)

// Incoming is the copy of another store on its way into a data directory, which its user has locked
// and no Store has open.
type Incoming struct {
	FS        vfs.FS
	Directory string
	held      map[string]CopiedFile
}

func (i *Incoming) path(name string) string {
	return filepath.Join(i.Directory, incomingDirectory, name)
}

// HasStore finishes an exchange that a crash cut short, and reports whether the directory holds a store.
func (i *Incoming) HasStore() (bool, error) {
	if err := i.finish(); err != nil {
		return false, err
	}
	names, err := storedFiles(i.FS, i.Directory, "commitlog", "checkpoint")
	return len(names) > 0, err
}

// Held returns what earlier attempts have left of the large files, for WriteCopy to resume from.
func (i *Incoming) Held() (map[string]CopiedFile, error) {
	names, err := storedFiles(i.FS, i.path(""), "commitlog", "archive")
	i.held = map[string]CopiedFile{}
	step := make([]byte, copyStep)
	for _, name := range names {
		if file, err := i.FS.Open(i.path(name)); err == nil {
			// One that cannot be read whole is resumed from where it fails.
			i.held[name], _ = sumFile(file, math.MaxInt64, step)
			_ = file.Close()
		}
	}
	return i.held, err
}

// Read takes what WriteCopy wrote, verifies it, and returns the index of its last entry.
func (i *Incoming) Read(in io.Reader) (lastIndex uint64, err error) {
	stream, step, arrived := tar.NewReader(in), make([]byte, copyStep), map[string]CopiedFile{}
	for {
		header, err := stream.Next()
		switch {
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			return 0, errors.New("the copy ends before its manifest")
		case err != nil:
			return 0, fmt.Errorf("cannot read the copy: %w", err)
		case len(arrived) == 0 && header.Name == versionName:
			if arrived[versionName], err = readVersion(stream); err != nil {
				return 0, err
			}
			continue
		case len(arrived) > 0 && header.Name == manifestName:
			return i.check(stream, arrived)
		case len(arrived) == 0 || !storedName.MatchString(header.Name):
			return 0, fmt.Errorf("it holds %.100q, so it is no copy of a broker", header.Name)
		}
		if arrived[header.Name], err = i.readFile(header, stream, step); err != nil {
			return 0, fmt.Errorf("cannot take %s from the copy: %w", header.Name, err)
		}
	}
}

// CopyVersionError is the format version of a copy that this release cannot read.
type CopyVersionError string

func (version CopyVersionError) Error() string {
	return fmt.Sprintf("the copy has format version %s, and this TwinMQ reads only version %s", string(version), copyVersion)
}

func readVersion(content io.Reader) (sum CopiedFile, err error) {
	const longest = 20
	line, err := io.ReadAll(io.TeeReader(io.LimitReader(content, longest), (*summing)(&sum)))
	if err != nil {
		return sum, fmt.Errorf("cannot read the copy: %w", err)
	}
	if version := strings.TrimSpace(string(line)); version != copyVersion {
		return sum, CopyVersionError(strings.Trim(strconv.Quote(version), `"`))
	}
	return sum, nil
}

func (i *Incoming) readFile(header *tar.Header, content io.Reader, step []byte) (sum CopiedFile, err error) {
	if from := header.PAXRecords[resumeRecord]; from != "" {
		if sum = i.held[header.Name]; from != strconv.FormatInt(sum.Size, 10) {
			return sum, errors.New("its start is missing")
		}
	}
	if err := i.FS.MakeDirectory(filepath.Dir(i.path(header.Name))); err != nil {
		return sum, err
	}
	file, err := i.FS.Create(i.path(header.Name))
	if err != nil {
		return sum, err
	}
	if err = file.Truncate(sum.Size); err == nil {
		_, err = io.CopyBuffer(io.MultiWriter(io.NewOffsetWriter(file, sum.Size), (*summing)(&sum)), content, step)
	}
	return sum, errors.Join(err, file.Close())
}

func (i *Incoming) check(encoded io.Reader, arrived map[string]CopiedFile) (lastIndex uint64, err error) {
	var listed manifest
	if err := json.NewDecoder(io.LimitReader(encoded, maxManifestSize)).Decode(&listed); err != nil {
		return 0, fmt.Errorf("cannot read the copy's manifest: %w", err)
	}
	for name, sum := range listed.Files {
		if got, found := arrived[name]; !found || got != sum {
			return 0, fmt.Errorf("the copy is damaged: %.100s is missing or does not match its checksum", name)
		}
	}
	names, err := storedFiles(i.FS, i.path(""), allParts...)
	stale := slices.DeleteFunc(names, func(name string) bool { _, wanted := listed.Files[name]; return wanted })
	return listed.LastIndex, errors.Join(err, i.remove(i.path(""), stale))
}

func (i *Incoming) remove(directory string, names []string) error {
	for _, name := range names {
		if err := i.FS.Remove(filepath.Join(directory, name)); err != nil {
			return err
		}
	}
	return nil
}

// Discard removes what has been gathered.
func (i *Incoming) Discard() error {
	names, err := storedFiles(i.FS, i.path(""), allParts...)
	return errors.Join(err, i.remove(i.path(""), names))
}

// Accept puts the copy that Read has verified in the place of the directory's store.
func (i *Incoming) Accept() error {
	if err := i.FS.SyncAll(i.Directory); err != nil {
		return err
	}
	if err := i.mark(acceptedMarker); err != nil {
		return err
	}
	return i.finish()
}

// marked reports whether a marker exists. Another version's may stand for files that this one would leave behind.
func (i *Incoming) marked(marker string) (bool, error) {
	content, err := vfs.ReadFile(i.FS, i.path(marker))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err == nil && len(content) >= len(markerMagic)+4 && string(content[:len(markerMagic)]) == markerMagic:
		if version := binary.BigEndian.Uint32(content[len(markerMagic):]); version != markerVersion {
			err = fmt.Errorf("%s has format version %d, and this TwinMQ reads only version %d", i.path(marker), version, markerVersion)
		}
	}
	return true, err
}

func (i *Incoming) mark(marker string) error {
	return vfs.Replace(i.FS, i.path(marker), binary.BigEndian.AppendUint32([]byte(markerMagic), markerVersion))
}

func (i *Incoming) finish() error {
	accepted, err := i.marked(acceptedMarker)
	moving, movingErr := i.marked(movingMarker)
	if err := errors.Join(err, movingErr); err != nil {
		return err
	}
	if accepted && !moving {
		old, err := storedFiles(i.FS, i.Directory, allParts...)
		if err = errors.Join(err, i.remove(i.Directory, old), i.FS.SyncAll(i.Directory)); err != nil {
			return err
		}
		if err := i.mark(movingMarker); err != nil {
			return err
		}
		moving = true
	}
	if !moving {
		return nil
	}
	if err := i.move(); err != nil {
		return fmt.Errorf("cannot put the copy in place: %w", err)
	}
	// In this order, and each for good: the first marker alone would have the new files removed.
	for _, marker := range []string{acceptedMarker, movingMarker} {
		if err := i.FS.Remove(i.path(marker)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := i.FS.SyncDirectory(i.path("")); err != nil {
			return err
		}
	}
	return nil
}

func (i *Incoming) move() error {
	names, err := storedFiles(i.FS, i.path(""), allParts...)
	for _, name := range names {
		target := filepath.Join(i.Directory, name)
		if err = errors.Join(err, i.FS.MakeDirectory(filepath.Dir(target)), i.FS.Rename(i.path(name), target)); err != nil {
			return err
		}
	}
	return errors.Join(err, i.FS.SyncAll(i.Directory))
}
