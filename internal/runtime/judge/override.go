package judge

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// overrides are headers by which servers let a client name another method, path or host.
var overrides = []string{
	"x-http-method-override", "x-http-method", "x-method-override",
	"x-original-url", "x-original-uri", "x-rewrite-url", "x-forwarded-uri", "x-forwarded-prefix", "x-forwarded-host", "forwarded",
}

// overrideFields do the same in a query or a form.
var overrideFields = []string{"_method", "_httpmethod", "$httpmethod", "x-http-method-override"}

func overriddenBy(what string) error {
	return errors.New(what + " asks the server to take it for another method or path")
}

// HasOverrideHeader reports whether a header asks a server to take the request for another.
func HasOverrideHeader(r *http.Request) bool {
	for name := range r.Header {
		// CGI and its heirs cannot tell "_" from "-".
		if slices.Contains(overrides, strings.ReplaceAll(strings.ToLower(name), "_", "-")) {
			return true
		}
	}
	return false
}

func checkHead(r *http.Request) error {
	switch {
	case HasOverrideHeader(r):
		return overriddenBy("a header such as X-HTTP-Method-Override or Forwarded")
	case len(r.Trailer) > 0 || httpguts.HeaderValuesContainsToken(r.Header["Connection"], "content-type"):
		return errors.New("the server would see other headers than those that are judged")
	case r.ContentLength != 0 && (r.Method == http.MethodGet || r.Method == http.MethodHead):
		return errors.New("a server may take the body of a GET for a further request")
	case methodOf(r) != r.Method && r.Method != http.MethodGet:
		return errors.New("a WebSocket starts with a GET")
	}
	return CheckQuery(r.URL.RawQuery)
}

// CheckQuery refuses a query by which a server could take the request for another.
func CheckQuery(query string) error {
	switch {
	case hasOverrideField(query):
		return overriddenBy("a field of its query, such as _method,")
	case strings.Contains(query, " "):
		return errors.New("its query has a space")
	}
	return nil
}

func hasOverrideField(form string) bool {
	for pair := range strings.FieldsFuncSeq(form, func(r rune) bool { return r == '&' || r == ';' }) {
		name, _, _ := strings.Cut(pair, "=")
		name, _ = url.QueryUnescape(name)
		// Rack drops brackets around a name. PHP ends it at a NUL, and reads a dot as "_".
		name, _, _ = strings.Cut(name, "\x00")
		name = strings.ReplaceAll(strings.ToLower(strings.Trim(name, " []")), ".", "_")
		if slices.Contains(overrideFields, name) {
			return true
		}
	}
	return false
}

// overridePart finds the field in a multipart form. It looks at all the bytes, since servers
// do not agree on where parts begin.
var overridePart = regexp.MustCompile(`(?i)^(\*?\s*=|:)[\s"'\\\[<]*(utf-8'[a-z]*')?(_|\.|%5f)\\?method[\]"'>]*\s*(;|\r|\n)`)

func hasOverridePart(form []byte) bool {
	lower := bytes.ToLower(form)
	for _, key := range []string{"name", "content-id"} {
		for _, rest, found := bytes.Cut(lower, []byte(key)); found; _, rest, found = bytes.Cut(rest, []byte(key)) {
			if overridePart.Match(bytes.TrimLeft(rest, " \t")) {
				return true
			}
		}
	}
	return false
}

// hasOverrideKey looks at the outermost keys of a JSON body, which Laravel takes for a form.
func hasOverrideKey(body []byte) bool {
	// Parsing a long prompt takes time, and only a body with the word or an escaped letter can have the key.
	if !bytes.Contains(body, []byte("_method")) && !bytes.Contains(body, []byte(`\u00`)) {
		return false
	}
	var object struct {
		Method json.RawMessage `json:"_method"`
	}
	return json.Unmarshal(bytes.TrimPrefix(body, []byte("\ufeff")), &object) == nil && object.Method != nil
}

// checkBody refuses a POST whose body turns it into another method, as Rails and Laravel allow.
func (j *Judge) checkBody(r *http.Request, v *Verdict) *Refusal {
	// Rack takes a body of no type for a form.
	types := strings.ToLower(strings.Join(r.Header.Values("Content-Type"), " "))
	isMultipart := strings.Contains(types, "multipart/")
	isForm := isMultipart || strings.Contains(types, "x-www-form-urlencoded") || r.Header.Get("Content-Type") == ""
	isJSON := strings.Contains(types, "/json") || strings.Contains(types, "+json")
	if !isForm && !isJSON {
		return nil
	}
	if err := checkEncoding(r); err != nil {
		return unclear(err)
	}
	body, err := j.hold(r, v)
	if err != nil {
		return unclear(err)
	}
	if isForm && hasOverrideField(string(body)) || isMultipart && hasOverridePart(body) || isJSON && hasOverrideKey(body) {
		return unclear(overriddenBy("the field _method of its body"))
	}
	return nil
}
