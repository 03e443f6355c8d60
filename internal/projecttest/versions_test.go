package projecttest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit/internal/harness"
)

// oldApp requires the oldest versions that the library supports.
const oldApp = `module example.com/app

go 1.26.0

require (
	github.com/gin-gonic/gin v1.10.1
	github.com/go-chi/chi/v5 v5.2.3
	github.com/labstack/echo/v4 v4.13.4
	github.com/labstack/echo/v5 v5.3.1
	github.com/prometheus/client_golang v1.21.1
	github.com/redis/go-redis/v9 v9.22.0
)
`

func TestAddingTheLibraryUpgradesNoModule(t *testing.T) {
	app := t.TempDir()
	library, err := filepath.Abs(root)
	harness.Must(t, err)
	sums, err := os.ReadFile(filepath.Join(root, "go.sum"))
	harness.Must(t, err)
	harness.Must(t, os.WriteFile(filepath.Join(app, "go.sum"), sums, 0o600))
	harness.Must(t, os.WriteFile(filepath.Join(app, "go.mod"), []byte(oldApp), 0o600))

	before := moduleVersions(t, app)
	run(t, app, appEnv, "go", "mod", "edit", "-require", module+"@v0.0.0", "-replace", module+"="+library)
	after := moduleVersions(t, app)

	if before["github.com/gin-gonic/gin"] != "v1.10.1" || after[module] == "" {
		t.Fatalf("the app is not set up as intended: it has %v, and then %v", before, after)
	}
	for path, version := range before {
		if after[path] != version && !strings.HasPrefix(path, "golang.org/x/") {
			t.Errorf("%s moves from %s to %s", path, version, after[path])
		}
	}
}

// appEnv lets the go command complete the app's go.mod and go.sum.
var appEnv = []string{"GOFLAGS=-mod=mod", "GOWORK=off"}

// moduleVersions returns the version that the app uses of each module, direct or indirect.
func moduleVersions(t *testing.T, app string) map[string]string {
	t.Helper()
	versions := make(map[string]string)
	for line := range strings.Lines(run(t, app, appEnv, "go", "list", "-m", "-f", "{{.Path}} {{.Version}}", "all")) {
		path, version, _ := strings.Cut(strings.TrimSpace(line), " ")
		versions[path] = version
	}
	return versions
}
