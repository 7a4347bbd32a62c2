package harness

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// MavenClassPath returns a Java class path, of the form DIR/*, with the dependencies of a POM.
// Maven runs once for each distinct POM; the jars stay under .cache/ at the checkout's root.
func MavenClassPath(t testing.TB, pomPath string) string {
	t.Helper()
	classPath, err := resolveClassPath(pomPath)
	if err != nil {
		t.Fatal(err)
	}
	return classPath
}

func resolveClassPath(pomPath string) (string, error) {
	root, err := findRoot()
	if err != nil {
		return "", err
	}
	pom, err := os.ReadFile(pomPath)
	if err != nil {
		return "", err
	}
	digest := sha256.Sum256(pom)
	jars := filepath.Join(root, ".cache", "maven", fmt.Sprintf("%x", digest[:8]))
	if _, err := os.Stat(jars); err != nil {
		if err := copyDependencies(pom, jars); err != nil {
			return "", fmt.Errorf("resolving %s: %w", pomPath, err)
		}
	}
	return filepath.Join(jars, "*"), nil
}

// copyDependencies publishes jars by renaming, so an interrupted run leaves no partial class
// path. It holds a lock because Maven's local repository is not safe for concurrent writers.
func copyDependencies(pom []byte, jars string) error {
	cache := filepath.Dir(jars)
	if err := os.MkdirAll(cache, 0o750); err != nil {
		return err
	}
	lock, err := os.Open(cache)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	if _, err := os.Stat(jars); err == nil {
		return nil
	}
	work, err := os.MkdirTemp(cache, "partial-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }()
	if err := os.WriteFile(filepath.Join(work, "pom.xml"), pom, 0o600); err != nil {
		return err
	}
	maven := exec.Command("mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies", "-DoutputDirectory=lib")
	maven.Dir = work
	if output, err := maven.CombinedOutput(); err != nil {
		return fmt.Errorf("mvn: %w\n%s", err, output)
	}
	return os.Rename(filepath.Join(work, "lib"), jars)
}
