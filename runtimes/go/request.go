package gbdtlr

import (
	"slices"
	"sync"
)

// request is a visitor and its candidates, read and checked, as either engine takes them.
type request struct {
	rows   int
	shared []cell   // the visitor's value for each field; absent if it has none to give
	own    []int64  // the fields that each row has a cell for, in order
	others []string // the names of the rest
	cells  []cell   // row by row
	text   []byte   // all the cells' text, end to end
}

var requests = sync.Pool{New: func() any { return new(request) }}

// fill lays the request out. Looking fields up is most of what a call costs, so it bets that no
// candidate overrides more of the visitor's fields than the first does.
func (r *request) fill(fields []field, visitor Record, candidates []Record) error {
	r.readVisitor(fields, visitor, func(name string) bool { return has(candidates[0], name) })
	fits, err := r.readCandidates(fields, visitor, candidates)
	if err == nil && !fits {
		r.readVisitor(fields, visitor, func(string) bool { return true })
		_, err = r.readCandidates(fields, visitor, candidates)
	}
	return err
}

func (r *request) readVisitor(fields []field, visitor Record, isOverridden func(string) bool) {
	r.shared, r.own, r.others, r.text = r.shared[:0], r.own[:0], r.others[:0], r.text[:0]
	for at := range fields {
		f := &fields[at]
		shared := f.leftOut
		value, isGiven := visitor[f.name]
		if isGiven {
			shared = r.read(f.kind, value)
		}
		r.shared = append(r.shared, shared)
		if !isGiven || shared.holds == absent || isOverridden(f.name) {
			r.own = append(r.own, int64(at))
		} else {
			r.others = append(r.others, f.name)
		}
	}
}

// readCandidates reports whether the rows had room for all that the candidates give.
func (r *request) readCandidates(fields []field, visitor Record, candidates []Record) (bool, error) {
	r.rows = len(candidates)
	size := r.rows * len(r.own)
	r.cells = slices.Grow(r.cells[:0], size)[:size]
	for row, candidate := range candidates {
		cells, unread := r.cells[row*len(r.own):], len(candidate)
		for column, at := range r.own {
			f := &fields[at]
			if value, isGiven := candidate[f.name]; isGiven {
				unread--
				if cells[column] = r.read(f.kind, value); cells[column].holds == absent {
					return false, f.refusal(candidate)
				}
				if f.addsUp && has(visitor, f.name) {
					if r.shared[at].holds == absent {
						return false, f.refusal(visitor)
					}
					cells[column] = sum(r.shared[at], cells[column])
				}
			} else if cells[column] = r.shared[at]; cells[column].holds == absent {
				return false, f.refusal(visitor)
			}
		}
		if unread > 0 && slices.ContainsFunc(r.others, func(name string) bool { return has(candidate, name) }) {
			return false, nil
		}
	}
	return true, nil
}

func has(record Record, name string) bool {
	_, found := record[name]
	return found
}
