package projecttest

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit/internal/harness"
)

// setting is what the docs' snippets take for granted. Each module adds its imports and its variables.
const setting = `package snippet

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"time"

	"MODULE/core"
	"MODULE/keyfuncs"
	"MODULE/nethttp"
	%s
)

var (
	ctx context.Context
	w   http.ResponseWriter
	req *http.Request
	mux *http.ServeMux

	policy           core.Policy
	key, ip, account keyfuncs.Key
	store            core.Store
	guard            *nethttp.Guard
	planOf           func(*http.Request) (core.Policy, error)
	isOperator       func(*http.Request) bool
	cloudflare       []string

	_ = []any{slog.Info, httputil.DumpRequest, errors.Is, flag.Parse, time.Now}
	%s
)
`

// A snippetModule compiles the snippets that mention its packages, unless an earlier one does.
type snippetModule struct{ dir, mentions, imports, variables string }

var snippetModules = []snippetModule{
	{"fibermw", `fibermw\.`, `"github.com/gofiber/fiber/v3"; "MODULE/fibermw"`, `app *fiber.App; _ = fibermw.From`},
	{"grpcmw", `(grpcmw|connect)\.[A-Z]`, `"connectrpc.com/connect"; "google.golang.org/grpc"; "MODULE/grpcmw"`, `_ = []any{connect.CodeOf, grpc.NewServer, grpcmw.Unary}`},
	{"core/otelmetrics", `otelmetrics\.`, `"go.opentelemetry.io/otel"; "MODULE/core/otelmetrics"`, `_ = []any{otel.Meter, otelmetrics.New}`},
	{".", ``, `
	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/labstack/echo/v4"
	echov5 "github.com/labstack/echo/v5"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"MODULE/core/prommetrics"
	"MODULE/core/redisstore"
	"MODULE/echomw"
	"MODULE/echomw/echo5"
	"MODULE/ginmw"
	"MODULE/nethttp/admin"
	"MODULE/nethttp/chimw"
	"MODULE/nethttp/outbound"
	"MODULE/nethttp/rulefile"`, `
	r   *gin.Engine
	c   *chi.Mux
	e   *echo.Echo
	e5  *echov5.Echo
	rdb redis.UniversalClient

	_ = []any{prometheus.Register, rate.Every, prommetrics.New, redisstore.New, echomw.From, echo5.From, ginmw.From}
	_ = []any{admin.Handler, chimw.From, outbound.Transport, rulefile.Watch}`},
}

var (
	goBlock   = regexp.MustCompile("(?s)```go\n(.*?)```")
	localLink = regexp.MustCompile(`\]\(([^):#]+)[#)]`)
)

func pages(t *testing.T) map[string]string {
	texts := make(map[string]string)
	for _, pattern := range []string{"*.md", "docs/*.md"} {
		paths, err := filepath.Glob(filepath.Join(root, pattern))
		harness.Must(t, err)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			harness.Must(t, err)
			texts[path] = strings.ReplaceAll(string(text), "\r\n", "\n")
		}
	}
	return texts
}

// asFunction wraps statements in a function that uses every variable that they declare.
func asFunction(t *testing.T, statements, position string) string {
	source := fmt.Sprintf("func _() {\n//line %s\n%s", position, statements)
	file, err := parser.ParseFile(token.NewFileSet(), "", "package p\n"+source+"}", 0)
	harness.Must(t, err)
	for _, statement := range file.Decls[0].(*ast.FuncDecl).Body.List {
		if assign, ok := statement.(*ast.AssignStmt); ok && assign.Tok == token.DEFINE {
			for _, name := range assign.Lhs {
				if name := name.(*ast.Ident).Name; name != "_" {
					source += "_ = " + name + "\n"
				}
			}
		}
	}
	return source + "}\n"
}

func TestSnippetsCompile(t *testing.T) {
	programs, fragments := make(map[snippetModule][]string), make(map[snippetModule]string)
	for path, text := range pages(t) {
		for _, at := range goBlock.FindAllStringSubmatchIndex(text, -1) {
			code := text[at[2]:at[3]]
			m := snippetModules[slices.IndexFunc(snippetModules, func(m snippetModule) bool { return regexp.MustCompile(m.mentions).MatchString(code) })]
			if strings.HasPrefix(code, "package ") {
				programs[m] = append(programs[m], code)
			} else {
				fragments[m] += asFunction(t, code, fmt.Sprintf("%s:%d", filepath.Base(path), strings.Count(text[:at[2]], "\n")+1))
			}
		}
	}
	if len(programs) == 0 {
		t.Fatal("the README's program was not found")
	}
	for _, m := range snippetModules {
		header := strings.ReplaceAll(fmt.Sprintf(setting, m.imports, m.variables), "MODULE", module)
		compile(t, filepath.Join(root, m.dir), append(programs[m], header+fragments[m]))
	}
}

// compile builds each source as a package of the module in moduleDir.
func compile(t *testing.T, moduleDir string, sources []string) {
	dir, overlay, command := t.TempDir(), make(map[string]string), []string{}
	for i, source := range sources {
		file, pkg := filepath.Join(dir, fmt.Sprint(i, ".go")), fmt.Sprint("./snippet", i)
		harness.Must(t, os.WriteFile(file, []byte(source), 0o600))
		overlay[pkg+"/snippet.go"], command = file, append(command, pkg)
	}
	listing, err := json.Marshal(map[string]map[string]string{"Replace": overlay})
	harness.Must(t, err)
	harness.Must(t, os.WriteFile(filepath.Join(dir, "overlay.json"), listing, 0o600))
	run(t, moduleDir, nil, append([]string{"go", "build", "-overlay", filepath.Join(dir, "overlay.json")}, command...)...)
}

func TestLinksLeadSomewhere(t *testing.T) {
	for path, text := range pages(t) {
		for _, link := range localLink.FindAllStringSubmatch(goBlock.ReplaceAllString(text, ""), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), link[1])); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}
