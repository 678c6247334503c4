package channel_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"testing/fstest"

	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

func ExampleLoad() {
	c, err := channel.Load(context.Background(), os.DirFS("../../testdata"), "demo", channel.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, addon := range c.Addons {
		fmt.Println(addon.Name, len(addon.Objects), addon.Err)
	}
	// Output:
	// greeter 2 <nil>
	// namespace 1 <nil>
	// reports 2 <nil>
}

// A program supplies remote content, decryption and variables through Options.
func ExampleLoad_options() {
	source := fstest.MapFS{"channel.yaml": {Data: []byte(`
kind: Addons
spec:
  addons:
  - {name: dns, manifest: "https://example.com/addons.git//dns"}
`)}}
	repository := fstest.MapFS{"dns/config.yaml": {Data: []byte(`
apiVersion: v1
kind: ConfigMap
metadata:
  name: dns-${ZONE}
`)}}
	c, err := channel.Load(context.Background(), source, "channel.yaml", channel.Options{
		Fetch: func(context.Context, channel.Need) (*channel.Remote, error) {
			return &channel.Remote{Files: repository, Revision: "1"}, nil
		},
		Decrypt: func(context.Context, manifest.SOPSFormat, []byte) ([]byte, error) {
			return nil, errors.New("this program has no key")
		},
		Variables: &spec.Variables{Values: map[string]string{"ZONE": "east"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(c.Addons[0].Objects[0].Name)
	// Output: dns-east
}
