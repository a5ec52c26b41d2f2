// Command schemas turns the CRDs on standard input into JSON Schemas for editors, in the folder that it is given.
package main

import (
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/util/yaml"
)

type schema = map[string]any

// definition is the part of a CustomResourceDefinition that a schema needs.
type definition struct {
	Spec struct {
		Group    string
		Names    struct{ Kind string }
		Versions []struct {
			Name   string
			Schema struct{ OpenAPIV3Schema schema }
		}
	}
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: controller-gen crd paths=... output:stdout | schemas FOLDER")
	}
	if err := run(os.Stdin, os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(in io.Reader, folder string) error {
	decoder := yaml.NewYAMLToJSONDecoder(in)
	written := 0
	for {
		var d definition
		err := decoder.Decode(&d)
		switch {
		case errors.Is(err, io.EOF) && written == 0:
			return errors.New("the input has no CRD")
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}

		for _, version := range d.Spec.Versions {
			kind := d.Spec.Names.Kind
			root := convert(version.Schema.OpenAPIV3Schema, d.Spec.Group+"/"+version.Name, kind)
			if err := write(filepath.Join(folder, strings.ToLower(kind)+"_"+version.Name+".json"), root); err != nil {
				return err
			}
			written++
		}
	}
}

// convert adds what an API server knows without being told: the version, the kind, and that both are required.
func convert(root schema, apiVersion, kind string) schema {
	properties := root["properties"].(schema)
	properties["apiVersion"] = schema{"type": "string", "enum": []string{apiVersion}}
	properties["kind"] = schema{"type": "string", "enum": []string{kind}}
	closeObjects(root)

	root["$schema"] = "http://json-schema.org/draft-07/schema#"
	root["title"] = kind
	root["required"] = []string{"apiVersion", "kind", "spec"}
	return root
}

// closeObjects makes an unknown key an error, as it is to our readers.
func closeObjects(s schema) {
	for _, key := range []string{"items", "additionalProperties"} {
		if inner, ok := s[key].(schema); ok {
			closeObjects(inner)
		}
	}
	if properties, ok := s["properties"].(schema); ok {
		s["additionalProperties"] = false
		for _, property := range properties {
			closeObjects(property.(schema))
		}
	}
}

func write(path string, root schema) error {
	data, err := json.MarshalIndent(root, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}
