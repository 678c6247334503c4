package channel_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"channeld.io/channeld/pkg/channel"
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
