package record

import (
	"os"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func TestARecordOfFormat1LosesNothingByBeingRead(t *testing.T) {
	text, err := os.ReadFile("../../testdata/format1/stored.yaml")
	var stored struct {
		Items []struct {
			Metadata metav1.ObjectMeta
			Data     map[string]string
		}
	}
	if err != nil || yaml.Unmarshal(text, &stored) != nil {
		t.Fatal("the fixture cannot be read: ", err)
	}
	record := stored.Items[1]
	state, err := decode(record.Data)
	if err != nil {
		t.Fatal(err)
	}
	if written, _ := encodeToFit(*state); written != record.Data[stateKey] {
		t.Error(cmp.Diff(record.Data[stateKey], written))
	}
	controls := ParseControls(record.Metadata.Annotations)
	if len(controls.Describe(state, time.Time{})) != 2 || controls.Invalid != nil {
		t.Errorf("the controls are %+v", controls)
	}
}
