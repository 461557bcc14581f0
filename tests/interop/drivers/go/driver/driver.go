// Package driver holds what the Go drivers share. Each exported method of a driver is one call.
package driver

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
)

// Beat is how often consumers heartbeat and fetch.
const Beat = 100 * time.Millisecond

type Request struct {
	Call, Topic, Codec, Group, InstanceID, Name, Value string
	Isolation, TransactionalID                         string
	TimeoutMs                                          int
	Acks                                               int16
	Count                                              int
	Offset, Timestamp                                  int64
	Cooperative                                        bool
	Records                                            []Record
}

type Header struct {
	Key   string `json:"key"`
	Value []byte `json:"value"`
}

type Record struct {
	Partition int32    `json:"partition"`
	Offset    int64    `json:"offset"`
	Timestamp int64    `json:"timestamp"`
	Key       []byte   `json:"key"`
	Value     []byte   `json:"value"`
	Headers   []Header `json:"headers"`
}

type Group struct {
	State    string `json:"state"`
	Assignor string `json:"assignor"`
	Members  int    `json:"members"`
}

// Ownership follows the partitions of a group member, as reported by the library's goroutines.
type Ownership struct {
	mutex             sync.Mutex
	assigned, revoked []int32
}

func (o *Ownership) Assign(partitions ...int32) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.assigned = append(o.assigned, partitions...)
}

func (o *Ownership) Revoke(partitions ...int32) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.assigned = slices.DeleteFunc(o.assigned, func(p int32) bool { return slices.Contains(partitions, p) })
	o.revoked = append(o.revoked, partitions...)
}

// PollResult is the answer to a poll that found these records.
func (o *Ownership) PollResult(records []Record) any {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return map[string]any{
		"records":  append([]Record{}, records...),
		"assigned": append([]int32{}, o.assigned...),
		"revoked":  append([]int32{}, o.revoked...),
	}
}

// Check fails the current call if there is an error.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}

// Must is Check for a function that also returns a value.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// Map returns an empty slice rather than nil, which JSON would show as null.
func Map[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func Serve(driver any) {
	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for input.More() {
		var request Request
		Check(input.Decode(&request))
		Check(output.Encode(answer(driver, request)))
	}
}

func answer(driver any, request Request) (reply map[string]any) {
	defer func() {
		if failure := recover(); failure != nil {
			reply = map[string]any{"error": fmt.Sprint(failure)}
		}
	}()
	method := reflect.ValueOf(driver).MethodByName(strings.ToUpper(request.Call[:1]) + request.Call[1:])
	results := method.Call([]reflect.Value{reflect.ValueOf(request)})
	if len(results) == 0 {
		return map[string]any{"result": nil}
	}
	return map[string]any{"result": results[0].Interface()}
}
