package admin

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"strings"
	"sync"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/nethttp/internal/guard"
)

const (
	// generationSize is half the most clients in a clientTable.
	generationSize = 1024

	// The ID of a client whose key is no secret is that key, so that it works on every replica.
	publicID = "key."
	secretID = "id."
)

var base64URL = base64.RawURLEncoding

// A clientTable remembers the clients that the page has shown lately. So the page can refer to a client
// without holding its key, and can name the client of an override, of which a store has only a hash.
type clientTable struct {
	secret []byte

	mu           sync.Mutex
	newer, older map[string]guard.Client // by secretIDOf
}

func newClientTable() *clientTable {
	return &clientTable{secret: []byte(rand.Text()), newer: make(map[string]guard.Client)}
}

// secretIDOf does not give away the hash, against which a weak password could be guessed.
func (t *clientTable) secretIDOf(rule string, key backend.KeyHash) string {
	mac := hmac.New(sha256.New, t.secret)
	mac.Write(append(key[:], rule...))
	return secretID + base64URL.EncodeToString(mac.Sum(nil)[:12])
}

func idOf(client guard.Client, secretID string) string {
	if client.Public {
		return publicID + base64URL.EncodeToString([]byte(client.Key))
	}
	return secretID
}

// add returns the client's ID, which is empty if its key was not kept.
func (t *clientTable) add(rule string, client guard.Client) string {
	if client.Key == "" {
		return ""
	}
	id := t.secretIDOf(rule, backend.HashKey(client.Key))
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.newer) >= generationSize {
		t.newer, t.older = make(map[string]guard.Client), t.newer
	}
	t.newer[id] = client
	return idOf(client, id)
}

// find returns a client that has only Key and Public if the ID is public.
func (t *clientTable) find(id string) (client guard.Client, ok bool) {
	if encoded, public := strings.CutPrefix(id, publicID); public {
		key, err := base64URL.DecodeString(encoded)
		return guard.Client{Key: string(key), Public: true}, err == nil && len(key) > 0
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if client, ok = t.newer[id]; !ok {
		client, ok = t.older[id]
	}
	return client, ok
}

// describe returns the best label for the client of an override, and its ID if the table has it.
func (t *clientTable) describe(o *backend.Override) (label, id string) {
	id = t.secretIDOf(o.Rule, o.Key)
	if client, ok := t.find(id); ok {
		return client.Label, idOf(client, id)
	}
	return o.Label, ""
}
