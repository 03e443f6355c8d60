package projecttest

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const (
	module = "github.com/ratelimit/ratelimit"
	root   = "../.."
)

func run(t *testing.T, dir string, env []string, command ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	var problems strings.Builder
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &problems
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", command, err, &problems)
	}
	return string(output)
}

// A program pays only for the packages that it imports.
func TestImportGraph(t *testing.T) {
	const gin, chi, echo4, echo5 = "github.com/gin-gonic/gin", "github.com/go-chi/chi/v5", "github.com/labstack/echo/v4", "github.com/labstack/echo/v5"
	const redis, prometheus = "github.com/redis/go-redis/v9", "github.com/prometheus/client_golang/prometheus"
	const http, core, keyfuncs, nethttp = "net/http", module + "/core", module + "/keyfuncs", module + "/nethttp"
	const rate, yaml, template = "golang.org/x/time/rate", "go.yaml.in/yaml/v3", "html/template"
	watched := []string{yaml, template, gin, chi, echo4, echo5, redis, prometheus, http, core, keyfuncs, nethttp, rate, "testing"}
	adapter := func(framework ...string) []string { return append(framework, http, core, keyfuncs, nethttp, rate) }

	for pkg, allowed := range map[string][]string{
		"core/backend":     nil,
		"core":             {core, rate},
		"core/storetest":   {core, rate, "testing"},
		"core/redisstore":  {core, rate, redis, http},
		"core/prommetrics": {core, rate, prometheus, http},
		"keyfuncs":         {keyfuncs, http},
		"nethttp":          adapter(),
		"nethttp/adapter":  adapter(),
		"nethttp/rulefile": adapter(yaml),
		"nethttp/outbound": {http, core, keyfuncs, rate},
		"nethttp/chimw":    adapter(chi),
		"ginmw":            adapter(gin, template, yaml),
		"echomw":           adapter(echo4, template),
		"echomw/echo5":     adapter(echo5, template),
	} {
		for dep := range strings.FieldsSeq(run(t, root, nil, "go", "list", "-deps", "./"+pkg)) {
			outside := strings.Contains(strings.Split(dep, "/")[0], ".") && !strings.HasPrefix(dep, module)
			if (slices.Contains(watched, dep) && !slices.Contains(allowed, dep)) || (pkg == "keyfuncs" && outside) {
				t.Errorf("%s imports %s", pkg, dep)
			}
		}
	}
}
