package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
	"sigs.k8s.io/yaml"
)

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile("../../../" + path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestSchemasJudgeSamples(t *testing.T) {
	const policy, set = "AccessPolicy", "SecurityGroupSet"
	object := func(kind, spec string) string {
		return "{apiVersion: secgroups.dev/v1alpha1, kind: " + kind + ", metadata: {name: a}, spec: " + spec + "}"
	}
	for _, c := range []struct{ kind, text, fault string }{
		{policy, string(read(t, "manifests/overlays/policy/policy.yaml")), ""},
		{policy, object(policy, `{rules: [{account: "2", grants: {max: 1h30m, widestIPv4: 28}}]}`), ""},
		{policy, object(policy, "{rules: [{ssh: {within: []}}]}"), "ssh"},
		{policy, object(policy, "{rules: [{sshAccess: {}}]}"), "within"},
		{policy, object(policy, "{rules: [{grants: {max: 1d}}]}"), "max"},
		{policy, object(policy, "{rules: [{grants: {widestIPv4: 33}}]}"), "widestIPv4"},
		{policy, object(set, "{banned: [192.0.2.1]}"), "kind"},
		{set, object(set, "{groups: [{name: a, rules: [{protocol: tcp, ports: 22}, {protocol: 6, ports: 1-2}]}]}"), ""},
		{set, object(set, "{groups: [{name: a, rules: [{protocol: tcp, port: 22}]}]}"), "port"},
		{set, object(set, "{profile: other}"), "profile"},
	} {
		var s spec.Schema
		if err := json.Unmarshal(read(t, "schemas/"+strings.ToLower(c.kind)+"_v1alpha1.json"), &s); err != nil {
			t.Fatal(err)
		}
		var sample any
		if err := yaml.Unmarshal([]byte(c.text), &sample); err != nil {
			t.Fatal(err)
		}

		err := validate.AgainstSchema(&s, sample, strfmt.Default)
		if (err == nil) != (c.fault == "") || err != nil && !strings.Contains(err.Error(), c.fault) {
			t.Errorf("%s: got %v, want the fault %q", c.text, err, c.fault)
		}
	}
}
