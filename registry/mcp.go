package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/axsync/axsync/launch"
)

const (
	pageSize     = "100"
	maxPages     = 1000
	maxPageBytes = 16 << 20
)

// page is an answer to the MCP Registry API's GET /v0.1/servers.
type page struct {
	Servers  []listing `json:"servers"`
	Metadata struct {
		NextCursor string `json:"nextCursor"`
	} `json:"metadata"`
}

type listing struct {
	Server server `json:"server"`
	Meta   struct {
		Official struct {
			Status   string `json:"status"`
			IsLatest *bool  `json:"isLatest"`
		} `json:"io.modelcontextprotocol.registry/official"`
	} `json:"_meta"`
}

func (l listing) isCurrent() bool {
	official := l.Meta.Official
	return official.Status != "deleted" && (official.IsLatest == nil || *official.IsLatest)
}

func findServers(ctx context.Context, base *url.URL, wanted filter) ([]launch.MCPServer, error) {
	found := map[string]server{}
	err := listServers(ctx, base, wanted.name(), func(l listing) error {
		if l.isCurrent() && wanted.matches(l.Server.entry()) {
			found[l.Server.Name] = l.Server
		}
		if len(found) > MaxMatches {
			return errTooMany
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	var servers []launch.MCPServer
	byTaskName := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		usable, err := found[name].launchable()
		if err != nil {
			return nil, fmt.Errorf("server %q %w; narrow the query to leave it out", name, err)
		}
		if other, isTaken := byTaskName[usable.Name]; isTaken {
			return nil, fmt.Errorf("%q and %q would have one name in a task; narrow the query", other, name)
		}
		byTaskName[usable.Name], servers = name, append(servers, usable)
	}
	return servers, nil
}

// listServers reads every page. The API can search only in names.
func listServers(ctx context.Context, base *url.URL, search string, visit func(listing) error) error {
	root := *base
	root.Path, root.RawPath = strings.TrimSuffix(strings.TrimSuffix(root.Path, "/"), "/servers"), ""
	if !strings.HasSuffix(root.Path, "/v0") && !strings.HasSuffix(root.Path, "/v0.1") {
		root.Path += "/v0.1"
	}
	address, query := root.JoinPath("servers"), root.Query()
	query.Set("version", "latest")
	query.Set("limit", pageSize)
	if search != "" {
		query.Set("search", search)
	}
	for range maxPages {
		address.RawQuery = query.Encode()
		next, err := getPage(ctx, address.String())
		if err != nil {
			return err
		}
		for _, l := range next.Servers {
			if err := visit(l); err != nil {
				return err
			}
		}
		switch next.Metadata.NextCursor {
		case "":
			return nil
		case query.Get("cursor"):
			return errors.New("the list repeats a page")
		}
		query.Set("cursor", next.Metadata.NextCursor)
	}
	return fmt.Errorf("the list has more than %d pages; ask for name:NAME", maxPages)
}

func getPage(ctx context.Context, address string) (page, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return page{}, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return page{}, errors.Unwrap(err) // the outer layer quotes the URL
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return page{}, fmt.Errorf("listing servers: HTTP %d", response.StatusCode)
	}
	var answer struct {
		page
		Servers json.RawMessage `json:"servers"`
	}
	err = json.NewDecoder(io.LimitReader(response.Body, maxPageBytes)).Decode(&answer)
	if err == nil {
		// An answer without the key fails here, and so is not taken for an empty list.
		err = json.Unmarshal(answer.Servers, &answer.page.Servers)
	}
	if err != nil {
		return page{}, fmt.Errorf("the answer is not a list of servers within %d MiB: %w", maxPageBytes>>20, err)
	}
	return answer.page, nil
}
