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
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit/internal/harness"
)

// setting is what the docs' snippets take for granted.
const setting = `package snippet

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/labstack/echo/v4"
	echov5 "github.com/labstack/echo/v5"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"MODULE/core"
	"MODULE/core/prommetrics"
	"MODULE/core/redisstore"
	"MODULE/echomw"
	"MODULE/echomw/echo5"
	"MODULE/ginmw"
	"MODULE/keyfuncs"
	"MODULE/nethttp"
	"MODULE/nethttp/admin"
	"MODULE/nethttp/chimw"
)

var (
	ctx context.Context
	w   http.ResponseWriter
	req *http.Request
	mux *http.ServeMux
	r   *gin.Engine
	c   *chi.Mux
	e   *echo.Echo
	e5  *echov5.Echo
	rdb redis.UniversalClient

	policy           core.Policy
	key, ip, account keyfuncs.Key
	store            core.Store
	guard            *nethttp.Guard
	planOf           func(*http.Request) (core.Policy, error)
	isOperator       func(*http.Request) bool
	cloudflare       []string

	_ = []any{admin.Handler, slog.Info, httputil.DumpRequest, errors.Is, flag.Parse, time.Now, prometheus.Register, rate.Every, prommetrics.New, redisstore.New, echomw.From, echo5.From, ginmw.From, chimw.From}
)
`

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
	fragments, sources := strings.ReplaceAll(setting, "MODULE", module), []string{}
	for path, text := range pages(t) {
		for _, at := range goBlock.FindAllStringSubmatchIndex(text, -1) {
			if code := text[at[2]:at[3]]; strings.HasPrefix(code, "package ") {
				sources = append(sources, code)
			} else {
				fragments += asFunction(t, code, fmt.Sprintf("%s:%d", filepath.Base(path), strings.Count(text[:at[2]], "\n")+1))
			}
		}
	}
	if len(sources) == 0 {
		t.Fatal("the README's program was not found")
	}

	dir, overlay, command := t.TempDir(), make(map[string]string), []string{}
	for i, source := range append(sources, fragments) {
		file, pkg := filepath.Join(dir, fmt.Sprint(i, ".go")), fmt.Sprint("./snippet", i)
		harness.Must(t, os.WriteFile(file, []byte(source), 0o600))
		overlay[pkg+"/snippet.go"], command = file, append(command, pkg)
	}
	listing, err := json.Marshal(map[string]map[string]string{"Replace": overlay})
	harness.Must(t, err)
	harness.Must(t, os.WriteFile(filepath.Join(dir, "overlay.json"), listing, 0o600))
	run(t, root, nil, append([]string{"go", "build", "-overlay", filepath.Join(dir, "overlay.json")}, command...)...)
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
