package match

import (
	"errors"
	"net/http"

	"github.com/ratelimit/ratelimit/internal/network"
	"github.com/ratelimit/ratelimit/internal/request"
)

// Clients is nethttp.Clients, with an error in place of the panic.
func Clients(ip request.Key, networks ...string) (func(*http.Request) bool, error) {
	source := request.SourceOf(ip)
	if source == nil || source.Client == nil {
		return nil, errors.New("it needs a key from keyfuncs.IP, which says what proxies to trust")
	}
	set, err := network.Parse(networks)
	if err != nil {
		return nil, err
	}
	if set.Unix {
		return nil, errors.New(`"unix" can name a proxy but not a client; give addresses`)
	}
	return func(r *http.Request) bool {
		client := source.Client(r)
		inSet := set.Contains(client.Addr)
		if inSet && client.Certain {
			return true
		}
		return (inSet || client.Hidden || set.Contains(network.WrappedIPv4(client.Addr))) && request.InDoubt(r)
	}, nil
}
