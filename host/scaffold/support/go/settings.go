package slotwise

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"slotwise/wit"
)

func pluginDescribe() string {
	defer reportPanic()
	checkRegistration()
	description := map[string]any{"name": plugin.Name, "version": plugin.Version, "summary": plugin.Summary}
	if plugin.Settings != nil {
		if kind := reflect.TypeOf(plugin.Settings); kind.Kind() != reflect.Pointer || kind.Elem().Kind() != reflect.Struct {
			panic("Settings must be a pointer to a struct, such as &settings")
		}
		description["settings"] = plugin.Settings
	}
	text, err := json.Marshal(description)
	if err != nil {
		panic(fmt.Errorf("the default settings cannot be written as JSON: %w", err))
	}
	return string(text)
}

func pluginConfigure(chosen string) wit.Result[wit.Unit, string] {
	defer reportPanic()
	err := readSettings(chosen)
	if err == nil && plugin.Check != nil {
		err = plugin.Check()
	}
	return result(wit.Unit{}, err)
}

func readSettings(chosen string) error {
	if plugin.Settings == nil {
		return nil
	}
	forgetCollections(reflect.ValueOf(plugin.Settings).Elem())
	decoder := json.NewDecoder(strings.NewReader(chosen))
	// The host has checked the outermost keys, but not those of a table within.
	decoder.DisallowUnknownFields()
	err := decoder.Decode(plugin.Settings)
	if mismatch := new(json.UnmarshalTypeError); errors.As(err, &mismatch) {
		return fmt.Errorf("`%s` takes Go's %s, and not this %s", mismatch.Field, mismatch.Type, mismatch.Value)
	}
	return err
}

// The host sends every setting. Decoding would mix a map or a slice with its default, not replace it.
func forgetCollections(settings reflect.Value) {
	for _, field := range reflect.VisibleFields(settings.Type()) {
		kind, tag := field.Type.Kind(), field.Tag.Get("json")
		if (kind == reflect.Map || kind == reflect.Slice) && field.IsExported() && tag != "-" {
			if value, err := settings.FieldByIndexErr(field.Index); err == nil {
				value.SetZero()
			}
		}
	}
}
