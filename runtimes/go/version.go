package gbdtlr

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"sync"

	ort "github.com/yalue/onnxruntime_go"
)

const (
	format    = 1
	tolerance = 1e-7
)

// description is the file's gbdtlr metadata entry.
type description struct {
	Format   int
	ModelID  string `json:"model_id"`
	Dtype    string
	Link     string
	Outputs  int
	Classes  []any
	Columns  []column
	SelfTest struct {
		Rows       [][]any
		Prediction [][]float64
		Raw        [][]float64
	} `json:"self_test"`
}

type column struct {
	Column
	Input    string
	Missing  string
	optional bool
}

// version is one loaded model file.
type version struct {
	description
	session *ort.DynamicAdvancedSession
	inputs  [][]column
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
		return fmt.Errorf("cannot load ONNX Runtime; set ONNXRUNTIME_LIBRARY to its path: %w", err)
	}
	return nil
}

func load(path string, options Options) (*version, error) {
	v := &version{}
	// The file is read once, so that it cannot change between its metadata and its graph.
	content, err := os.ReadFile(path)
	if err == nil {
		err = v.readDescription(content)
	}
	if err == nil {
		err = v.startSession(content, options)
	}
	if err == nil {
		err = v.runSelfTest()
	}
	if err != nil {
		v.release()
		return nil, fmt.Errorf("cannot use %s as a model: %w", path, err)
	}
	return v, nil
}

func (v *version) readDescription(content []byte) error {
	metadata, err := ort.GetModelMetadataWithONNXData(content)
	if err != nil {
		return err
	}
	defer metadata.Destroy()
	text, found, err := metadata.LookupCustomMetadataMap("gbdtlr")
	if err != nil || !found {
		return cmp.Or(err, errors.New("it has no gbdtlr metadata; export it with gbdtlr-export"))
	}
	err = json.Unmarshal([]byte(text), &v.description)
	if v.Format > format {
		return fmt.Errorf("its metadata has format %d; upgrade this library", v.Format)
	}
	return err
}

func (v *version) startSession(content []byte, options Options) error {
	var names []string
	for _, c := range v.Columns {
		c.optional = slices.Contains(options.Optional, c.Name)
		if at := slices.Index(names, c.Input); at >= 0 {
			v.inputs[at] = append(v.inputs[at], c)
		} else {
			names, v.inputs = append(names, c.Input), append(v.inputs, []column{c})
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
	v.session, err = ort.NewDynamicAdvancedSessionWithONNXData(content, names, outputs, settings)
	return err
}

func (v *version) runSelfTest() error {
	test, failure := v.SelfTest, errors.New("it fails its self-test")
	records := make([]Record, len(test.Rows))
	for row, values := range test.Rows {
		if len(values) != len(v.Columns) {
			return failure
		}
		records[row] = Record{}
		for at, c := range v.Columns {
			records[row][c.Name] = values[at]
			if id, isText := values[at].(string); isText && c.Kind == "integer" {
				records[row][c.Name] = json.Number(id)
			}
		}
	}
	scores, err := v.score(nil, records)
	if err != nil {
		return err
	}
	near := func(found, want float64) bool {
		return math.Abs(found-want) <= tolerance*max(1, math.Abs(want))
	}
	prediction := func(s Score, want []float64) bool { return slices.EqualFunc(s.Prediction, want, near) }
	raw := func(s Score, want []float64) bool { return slices.EqualFunc(s.Raw, want, near) }
	if !slices.EqualFunc(scores, test.Prediction, prediction) || !slices.EqualFunc(scores, test.Raw, raw) {
		return failure
	}
	return nil
}

func (v *version) score(shared Record, records []Record) ([]Score, error) {
	if len(records) == 0 {
		return []Score{}, nil
	}
	inputs, outputs := make([]ort.Value, len(v.inputs)), make([]ort.Value, 2)
	defer destroy(inputs)
	defer destroy(outputs)
	for at, columns := range v.inputs {
		tensor, err := v.tensor(columns, shared, records)
		if err != nil {
			return nil, err
		}
		inputs[at] = tensor
	}
	if err := v.session.Run(inputs, outputs); err != nil {
		return nil, err
	}
	var numbers [2][]float64
	for at, output := range outputs {
		tensor, isFloat64 := output.(*ort.Tensor[float64])
		if !isFloat64 {
			return nil, errors.New("the graph's scores are not float64")
		}
		numbers[at] = slices.Clone(tensor.GetData())
	}
	width := len(numbers[0]) / len(records)
	scores := make([]Score, len(records))
	for row := range scores {
		start, end := row*width, (row+1)*width
		scores[row] = Score{v.ModelID, numbers[0][start:end:end], numbers[1][start:end:end]}
	}
	return scores, nil
}

func (v *version) tensor(columns []column, shared Record, records []Record) (ort.Value, error) {
	shape := ort.NewShape(int64(len(records)), int64(len(columns)))
	switch kind := columns[0].Kind; {
	case kind == "string":
		cells, err := fill(columns, shared, records, asText)
		if err != nil {
			return nil, err
		}
		tensor, err := ort.NewStringTensor(shape)
		if err != nil {
			return nil, err
		}
		if err := tensor.SetContents(cells); err != nil {
			tensor.Destroy()
			return nil, err
		}
		return tensor, nil
	case kind == "integer":
		return numberTensor(shape, columns, shared, records, asID)
	case v.Dtype == "float32":
		return numberTensor(shape, columns, shared, records, asNumber[float32])
	default:
		return numberTensor(shape, columns, shared, records, asNumber[float64])
	}
}

func numberTensor[T int64 | float32 | float64](
	shape ort.Shape, columns []column, shared Record, records []Record, read reader[T],
) (ort.Value, error) {
	cells, err := fill(columns, shared, records, read)
	if err != nil {
		return nil, err
	}
	return ort.NewTensor(shape, cells)
}

func (v *version) release() {
	if v.session != nil {
		v.session.Destroy()
		v.session = nil
	}
}

func destroy(values []ort.Value) {
	for _, value := range values {
		if value != nil {
			value.Destroy()
		}
	}
}
