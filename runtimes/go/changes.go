package gbdtlr

import (
	"fmt"
	"reflect"
	"slices"
)

// breakingChanges lists what would make the old version's callers fail, or misread their scores.
func breakingChanges(old, next *description, optional []string) []string {
	var changes []string
	changed := func(what string, from, to any) {
		if !reflect.DeepEqual(from, to) {
			changes = append(changes, fmt.Sprintf("%s changed from %v to %v", what, from, to))
		}
	}
	oldKinds := map[string]string{}
	for _, c := range old.Columns {
		oldKinds[c.Name] = c.Kind
	}
	for _, c := range next.Columns {
		if kind, found := oldKinds[c.Name]; found {
			changed("field '"+c.Name+"'", kind, c.Kind)
		} else if next.Sparse == nil && !slices.Contains(optional, c.Name) {
			changes = append(changes, "field '"+c.Name+"' is new and not optional")
		}
	}
	changed("the form of the rows", old.Sparse, next.Sparse)
	changed("the classes", old.Classes, next.Classes)
	changed("the number of outputs", old.Outputs, next.Outputs)
	changed("the link", old.Link, next.Link)
	return changes
}
