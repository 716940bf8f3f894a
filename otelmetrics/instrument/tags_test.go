package instrument

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

// The structs are built at run time, because go vet refuses some of these tags.
func TestATagGivesTheCleanResultOrSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	for tag, want := range map[reflect.StructTag]string{
		`values:"a,b"`:                          `zone ["a" "b"]`,
		`values:" a, b ,,a,"`:                   `zone ["a" "b"]`,
		`  attr:" az "  json:"z" values:"a,b" `: `az ["a" "b"]`,
		`attr:"" values:""`:                     `zone []`,
		`values:"GET /a, GET /{id}"`:            `zone ["GET /a" "GET /{id}"]`,
		`values:"not found,"`:                   `zone ["not found"]`,
		`label:"Zone" attr:"az"`:                `az []`,
		`values: "a,b"`:                         "is malformed",
		`values:a,b`:                            "is malformed",
		`values='a,b'`:                          "is malformed",
		`attr:"az", values:"a,b"`:               "is malformed",
		"attr:\"az\"\tvalues:\"a,b\"":           "is malformed",
		`values:"a\,b"`:                         "is malformed",
		`values:"a","b"`:                        "is malformed",
		`value:"a,b"`:                           "the tag value, where values is expected",
		`Attr:"az"`:                             "the tag Attr, where attr is expected",
		`label:"az"`:                            "the tag label, where attr is expected",
		`values:"a" values:"b"`:                 "the tag values twice",
		`values:"a b"`:                          `write values:"a,b"`,
		`values:"a|b"`:                          `write values:"a,b"`,
		`values:"'a','b'"`:                      `write values:"a,b"`,
		`values:"[a, b]"`:                       `write values:"a,b"`,
		`attr:"-"`:                              "takes a key and no options",
	} {
		_, attributes, err := fieldsOf(reflect.StructOf([]reflect.StructField{{Name: "Zone", Type: reflect.TypeFor[string](), Tag: tag}}))
		if err != nil {
			if !strings.HasPrefix(err.Error(), "field Zone: ") || !strings.Contains(err.Error(), want) {
				t.Errorf("%#q gives the error %q, want %s", tag, err, want)
			}
		} else if got := fmt.Sprintf("%s %q", attributes[0].Key, attributes[0].Values); got != want {
			t.Errorf("%#q gives %s, want %s", tag, got, want)
		}
	}
}
