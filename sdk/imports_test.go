package sdk_test

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func TestImportersBuildNoServerCode(t *testing.T) {
	allowed := regexp.MustCompile(`^github\.com/(twinmq/twinmq/(sdk|protocol/|internal/(buffer|compression|property|remote)$)|klauspost/compress|pierrec/lz4/)`)
	output, err := exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".", "./kafkaheader").CombinedOutput()
	if err != nil || !strings.Contains(string(output), "protocol/rocketmq") {
		t.Fatalf("go list: %v\n%s", err, output)
	}
	for path := range strings.FieldsSeq(string(output)) {
		if !allowed.MatchString(path) {
			t.Errorf("the SDK imports %s", path)
		}
	}
}
