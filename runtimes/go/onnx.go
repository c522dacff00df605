//go:build cgo

package gbdtlr

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	ort "github.com/yalue/onnxruntime_go"
)

const (
	format    = 1
	tolerance = 1e-7
)

// graphMetadata is what the file's gbdtlr entry holds beside the description.
type graphMetadata struct {
	Format  int
	Dtype   string
	Columns []struct {
		Input   string
		Missing string
		Kind    string
	}
	SelfTest struct {
		Rows       [][]any
		Prediction [][]float64
		Raw        [][]float64
	} `json:"self_test"`
}

// graph is the engine for an ONNX file.
type graph struct {
	graphMetadata
	session *ort.DynamicAdvancedSession
	inputs  [][]int // the fields in each input
}

var starting sync.Mutex

func startRuntime(library string) error {
	starting.Lock()
	defer starting.Unlock()
	if ort.IsInitialized() {
		return nil
	}
	if library = cmp.Or(library, os.Getenv("ONNXRUNTIME_LIBRARY")); library != "" {
		ort.SetSharedLibraryPath(library)
	}
	if err := ort.InitializeEnvironment(); err != nil {
		return fmt.Errorf("it is not a native file, and ONNX Runtime cannot be loaded; "+
			"set ONNXRUNTIME_LIBRARY to its path: %w", err)
	}
	return nil
}

func openONNX(content []byte, options Options, described *description) (engine, error) {
	if err := startRuntime(options.Library); err != nil {
		return nil, err
	}
	g := &graph{}
	if err := g.readMetadata(content, described); err != nil {
		return nil, err
	}
	if err := g.startSession(content, options); err != nil {
		return nil, err
	}
	return g, nil
}

func (g *graph) readMetadata(content []byte, described *description) error {
	metadata, err := ort.GetModelMetadataWithONNXData(content)
	if err != nil {
		return err
	}
	defer metadata.Destroy()
	entry, found, err := metadata.LookupCustomMetadataMap("gbdtlr")
	if err != nil || !found {
		return cmp.Or(err, errors.New("it has no gbdtlr metadata; export it with gbdtlr-export"))
	}
	err = json.Unmarshal([]byte(entry), &g.graphMetadata)
	if g.Format > format {
		return fmt.Errorf("its metadata has format %d; upgrade this library", g.Format)
	}
	return cmp.Or(err, json.Unmarshal([]byte(entry), described))
}

func (g *graph) startSession(content []byte, options Options) error {
	var names []string
	for at, c := range g.Columns {
		if input := slices.Index(names, c.Input); input >= 0 {
			g.inputs[input] = append(g.inputs[input], at)
		} else {
			names, g.inputs = append(names, c.Input), append(g.inputs, []int{at})
		}
	}
	settings, err := ort.NewSessionOptions()
	if err != nil {
		return err
	}
	defer settings.Destroy()
	if err := settings.SetIntraOpNumThreads(max(options.Threads, 1)); err != nil {
		return err
	}
	outputs := []string{"prediction", "raw"}
	g.session, err = ort.NewDynamicAdvancedSessionWithONNXData(content, names, outputs, settings)
	return err
}

func (g *graph) selfTest(v *version) error {
	test := g.SelfTest
	records := make([]Record, len(test.Rows))
	for row, values := range test.Rows {
		if len(values) != len(v.fields) {
			return errSelfTest
		}
		records[row] = Record{}
		for at, f := range v.fields {
			records[row][f.name] = values[at]
			if digits, isText := values[at].(string); isText && f.kind == integerKind {
				records[row][f.name] = json.Number(digits)
			}
		}
	}
	scores := make([]Score, len(records))
	if err := v.score(nil, records, scores); err != nil {
		return err
	}
	near := func(found, want float64) bool {
		return math.Abs(found-want) <= tolerance*max(1, math.Abs(want))
	}
	prediction := func(s Score, want []float64) bool { return slices.EqualFunc(s.Prediction, want, near) }
	raw := func(s Score, want []float64) bool { return slices.EqualFunc(s.Raw, want, near) }
	if !slices.EqualFunc(scores, test.Prediction, prediction) || !slices.EqualFunc(scores, test.Raw, raw) {
		return errSelfTest
	}
	return nil
}

func (g *graph) score(r *request, prediction, raw []float64) error {
	inputs, outputs := make([]ort.Value, len(g.inputs)), make([]ort.Value, 2)
	defer destroy(inputs)
	defer destroy(outputs)
	for input, fields := range g.inputs {
		tensor, err := g.tensor(r, fields)
		if err != nil {
			return err
		}
		inputs[input] = tensor
	}
	if err := g.session.Run(inputs, outputs); err != nil {
		return err
	}
	for at, scores := range [][]float64{prediction, raw} {
		tensor, isFloat64 := outputs[at].(*ort.Tensor[float64])
		if !isFloat64 || len(tensor.GetData()) != len(scores) {
			return errors.New("the graph's scores are not as its metadata says")
		}
		copy(scores, tensor.GetData())
	}
	return nil
}

func (g *graph) tensor(r *request, fields []int) (ort.Value, error) {
	shape := ort.NewShape(int64(r.rows), int64(len(fields)))
	switch kind := kinds[g.Columns[fields[0]].Kind]; {
	case kind == stringKind:
		tensor, err := ort.NewStringTensor(shape)
		if err != nil {
			return nil, err
		}
		if err := tensor.SetContents(g.texts(r, fields)); err != nil {
			tensor.Destroy()
			return nil, err
		}
		return tensor, nil
	case kind == integerKind:
		return ort.NewTensor(shape, spread(r, fields, g.asID))
	case g.Dtype == "float32":
		return ort.NewTensor(shape, spread(r, fields, asNumber[float32]))
	default:
		return ort.NewTensor(shape, spread(r, fields, asNumber[float64]))
	}
}

// spread lays these fields out row by row, repeating the visitor's values.
func spread[T any](r *request, fields []int, convert func(at int, c cell) T) []T {
	values := make([]T, r.rows*len(fields))
	for place, at := range fields {
		column, isOwn := slices.BinarySearch(r.own, int64(at))
		for row := range r.rows {
			c := r.shared[at]
			if isOwn {
				c = r.cells[row*len(r.own)+column]
			}
			values[row*len(fields)+place] = convert(at, c)
		}
	}
	return values
}

func asNumber[T float32 | float64](_ int, c cell) T {
	if c.holds == missing {
		return T(math.NaN())
	}
	return T(math.Float64frombits(c.bits))
}

func (g *graph) asID(at int, c cell) int64 {
	if c.holds == missing {
		standIn, _ := strconv.ParseInt(g.Columns[at].Missing, 10, 64) // the self-test vouches for it
		return standIn
	}
	return int64(c.bits)
}

func (g *graph) texts(r *request, fields []int) []string {
	all := string(r.text)
	return spread(r, fields, func(at int, c cell) string {
		if c.holds == missing {
			return g.Columns[at].Missing
		}
		value := all[c.bits:][:c.length]
		// A C string would end at NUL, so the graph knows such strings by a second spelling.
		if strings.IndexByte(value, 0) >= 0 {
			return "\x1b" + hex.EncodeToString([]byte(value))
		}
		return value
	})
}

func (g *graph) release() {
	g.session.Destroy()
}

func destroy(values []ort.Value) {
	for _, value := range values {
		if value != nil {
			value.Destroy()
		}
	}
}
