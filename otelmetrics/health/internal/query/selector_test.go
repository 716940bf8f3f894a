package query

import (
	"strings"
	"testing"
)

func TestASelectorIsRewrittenAsPlainMatchers(t *testing.T) {
	for text, want := range map[string]string{
		``:                                ``,
		` { } `:                           ``,
		`{job="shop", env=~'prod|"x"',}`:  `job="shop" env=~"prod|\"x\""`,
		`job = shop,env!~prod|stage`:      `job="shop" env!~"prod|stage"`,
		"path=~`a\\.b`, note!=\"a,}\\n\"": `path=~"a\\.b" note!="a,}\n"`,
		`"deployment.environment"=prod`:   `"deployment.environment"="prod"`,
		`city="Zürich"`:                   `city="Zürich"`,
	} {
		if got, err := ParseSelector(text); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s gave %v and %v, want %s", text, got, err, want)
		}
	}
}

func TestWhatIsNoSelectorIsRefused(t *testing.T) {
	for _, text := range []string{
		`job`, `job=`, `job="a`, `job=="a"`, `job="a" env="b"`, `job="a"} or up{`, `a.b="c"`, `,`,
		`job=~"("`, `job=~"a\.b"`, `job="\xff"`, `__name__="up"`, `"__name__"="up"`,
	} {
		if got, err := ParseSelector(text); err == nil {
			t.Errorf("%s gave %v", text, got)
		}
	}
}
