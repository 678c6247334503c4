package secrets

import "testing"

func TestAnEnvLineThatMayBePartOfAValueIsRefused(t *testing.T) {
	for line, refused := range map[string]bool{
		"PASSWORD=":        false,
		"databaseUrl=":     false,
		"TOKEN=YWJj==":     false,
		`NAME="a b"`:       false,
		"# a comment":      false,
		"c2VjcmV0ZDE=":     true,
		"c2VjcmV0ZA==":     true,
		`KEY="first`:       true,
		"PASSWORD: secret": true,
	} {
		if err := CheckEnvFile("app.env", []byte(line)); (err != nil) != refused {
			t.Errorf("%s: got %v", line, err)
		}
	}
}
