package control

import (
	"encoding/base64"
	"strings"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/axsync/axsync/internal/runtime/store"
	"github.com/axsync/axsync/substrate/ateapi"
)

type object interface {
	proto.Message
	GetMetadata() *ateapi.ResourceMetadata
}

type named interface {
	GetAtespace() string
	GetName() string
}

func keyOf(n named) string {
	if n.GetAtespace() == "" {
		return n.GetName()
	}
	return n.GetAtespace() + "/" + n.GetName()
}

func describe(o object, key string) string {
	return string(o.ProtoReflect().Descriptor().Name()) + " " + key
}

func find[O object](table *store.Table[O], key string) (O, error) {
	found, ok := table.Get(key)
	if !ok {
		return found, status.Error(codes.NotFound, describe(found, key)+" not found")
	}
	return found, nil
}

// need is find for an object that the request refers to, and is not about.
func need[O object](table *store.Table[O], key string) (O, error) {
	found, ok := table.Get(key)
	if !ok {
		return found, status.Error(codes.FailedPrecondition, describe(found, key)+" does not exist")
	}
	return found, nil
}

func get[O object](s *Server, table *store.Table[O], ref named) (O, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return find(table, keyOf(ref))
}

// create takes over fresh, and replaces the metadata that only a server may set.
func create[O object](table *store.Table[O], key string, fresh O) (O, error) {
	return createAs(table, key, fresh, uuid.NewString())
}

func createAs[O object](table *store.Table[O], key string, fresh O, uid string) (O, error) {
	if existing, taken := table.Get(key); taken {
		return existing, status.Error(codes.AlreadyExists, describe(fresh, key)+" already exists")
	}
	metadata, now := fresh.GetMetadata(), timestamppb.Now()
	metadata.Uid, metadata.Version = uid, 1
	metadata.CreateTime, metadata.UpdateTime, metadata.DeleteTime = now, now, nil
	table.Put(key, fresh)
	return fresh, nil
}

func nextVersion(old *ateapi.ResourceMetadata) *ateapi.ResourceMetadata {
	return &ateapi.ResourceMetadata{
		Atespace: old.Atespace, Name: old.Name, Uid: old.Uid, Version: old.Version + 1,
		CreateTime: old.CreateTime, UpdateTime: timestamppb.Now(), DeleteTime: old.DeleteTime,
	}
}

type guards interface {
	GetUid() string
	GetVersion() int64
}

func findGuarded[O object](table *store.Table[O], key string, g guards) (O, error) {
	found, err := find(table, key)
	if err != nil {
		return found, err
	}
	metadata := found.GetMetadata()
	if g.GetUid() != "" && g.GetUid() != metadata.Uid || g.GetVersion() != 0 && g.GetVersion() != metadata.Version {
		return found, status.Error(codes.Aborted, describe(found, key)+" has another uid or version: read it again")
	}
	return found, nil
}

func remove[O object](s *Server, table *store.Table[O], ref named, g guards) (O, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found, err := findGuarded(table, keyOf(ref), g)
	if err == nil {
		table.Delete(keyOf(ref))
	}
	return found, err
}

func holds[O object](table *store.Table[O], atespace string) bool {
	for key := range table.From(atespace + "/") {
		return strings.HasPrefix(key, atespace+"/")
	}
	return false
}

const (
	maxPageItems = 1000
	// maxPageBytes keeps a page, with the item that fills it, within gRPC's default limit of 4 MiB.
	maxPageBytes = 2 << 20
)

var errBadToken = status.Error(codes.InvalidArgument, "options.page_token: is not a token of this list")

// page's token is the table's kind and the next key, so a page costs the same wherever it starts.
func page[O object](s *Server, table *store.Table[O], atespace string, options *ateapi.ListOptions) (items []O, next string, err error) {
	prefix, kind := "", string(rune(table.Kind()))
	if atespace != "" {
		prefix = atespace + "/"
	}
	start := prefix
	if options.GetPageToken() != "" {
		token, err := base64.RawURLEncoding.DecodeString(options.GetPageToken())
		if err != nil || !strings.HasPrefix(string(token), kind+":"+prefix) {
			return nil, "", errBadToken
		}
		start = string(token[len(kind+":"):])
	}
	limit := int(options.GetPageSize())
	if limit == 0 || limit > maxPageItems {
		limit = maxPageItems
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	size := 0
	for key, item := range table.From(start) {
		if !strings.HasPrefix(key, prefix) {
			break
		}
		if len(items) == limit || size >= maxPageBytes {
			return items, base64.RawURLEncoding.EncodeToString([]byte(kind + ":" + key)), nil
		}
		items = append(items, item)
		size += proto.MarshalOptions{UseCachedSize: true}.Size(item) // No stored message is edited.
	}
	return items, "", nil
}
