package egress

import (
	"encoding/base32"
	"encoding/base64"
	"encoding/hex"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
)

func TestMaskPath(t *testing.T) {
	for path, want := range map[string]string{
		"/services/T01/B02/q7ZpLx0aTbW3mKcV9rYdHs2N":                    "/services/T01/B02/***",
		"/bot123:AAH-q7Zp_x0aTbW3mKcV9rYdHs2N/sendMessage":              "/bot123:***/sendMessage",
		"/ping/5f0c1d9e-7b3a-4c42-9a11-02d6e8f4b7aa/fail":               "/ping/***/fail",
		"/ping/5F0C1D9E%2D7B3A%2D4C42%2D9A11%2D02D6E8F4B7AA":            "/ping/***",
		"/v2/app/blobs/sha256:3f786850e387550fdab836ed7e6dc881de23001b": "/v2/app/blobs/sha256:***",
		"/hooks/xrbjdkmfgtq1bzwynheocabcde.json":                        "/hooks/***.json",
		"/a%203f786850e387550f":                                         "/a%20***",
		"/sig/q7Zp%2FLx0aT%2BbW3mKcV9%3D":                               "/sig/***%2F***",
		"/k/qwhdkzjxmcnvbtypoiuasdfghjklzxcv":                           "/k/***",

		"/v1beta/models/gemini-2.5-flash-preview-05-20:streamGenerateContent": "",
		"/meta-llama/Meta-Llama-3-70B-Instruct/resolve/main/CONTRIBUTING.md":  "",
		"/numpy-1.26.4-cp312-cp312-manylinux_2_17_x86_64.manylinux2014.whl":   "",
		"/apis/v1/validatingwebhookconfigurations/claude-sonnet-4-5-20250929": "",
		"/projects/acme%2Fplatform%2Fapp/merge_requests/12345":                "",
		"/wiki/%E4%B8%AD%E6%96%87%E4%B8%AD%E6%96%87":                          "",
	} {
		if want == "" {
			want = path
		}
		if got := MaskPath(path); got != want || MaskPath(got) != got {
			t.Errorf("%s gives %s, want %s", path, got, want)
		}
		plain, err := NewRequest("GET", path, "")
		logged, _ := NewRequest("GET", want, "")
		permit := plain.Masked().Permit()
		if err != nil || plain.Masked().String() != "GET "+want && want != path || !logged.Masked().Permit().Equal(permit) {
			t.Errorf("%s is the request %s (%v)", path, plain.Masked(), err)
		}
		if !permit.Allows(plain) || permit.CheckStorable() != nil || strings.Contains(permit.String(), "*") != (want != path) {
			t.Errorf("%s has the rule %s", path, permit)
		}
	}
}

func TestRandomSecretsAreMasked(t *testing.T) {
	for name, encode := range map[string]func([]byte) string{
		"hex": hex.EncodeToString, "base32": base32.StdEncoding.EncodeToString,
		"base64": base64.StdEncoding.EncodeToString, "base64url": base64.RawURLEncoding.EncodeToString,
	} {
		random, shown := rand.NewChaCha8([32]byte{}), 0
		for range 2000 {
			secret := make([]byte, 16)
			_, _ = random.Read(secret)
			if !strings.Contains(MaskPath("/"+url.PathEscape(encode(secret))), maskText) {
				shown++
			}
		}
		if shown > 2 || name == "hex" && shown > 0 {
			t.Errorf("of 2000 secrets of 128 bits in %s, %d show", name, shown)
		}
	}
}
