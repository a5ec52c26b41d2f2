package openstack

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/adrg/xdg"
	"go.yaml.in/yaml/v3"
)

// entry is one cloud of clouds.yaml, secure.yaml or clouds-public.yaml.
type entry struct {
	// values holds the entry's keys. Those of its auth block start with authPrefix.
	values  settings
	regions []region
}

const authPrefix = "auth."

// region is a region that an entry lists, with the values that hold only there.
type region struct {
	name   string
	values settings
}

// readEntry finds an entry as the openstack CLI does: secure.yaml is laid over clouds.yaml, and both over the profile.
// Other entries are never decoded, so they cannot get in the way.
func readEntry(name string) (entry, error) {
	clouds, err := findFile("clouds", "OS_CLIENT_CONFIG_FILE")
	if err != nil {
		return entry{}, err
	}
	secure, err := findFile("secure", "OS_CLIENT_SECURE_FILE")
	if err != nil {
		return entry{}, err
	}
	plainPart := clouds.section("clouds")[name]
	securePart := secure.section("clouds")[name]
	if plainPart == nil && securePart == nil {
		return entry{}, clouds.noEntry()
	}

	e := entry{values: settings{}}
	if err := errors.Join(e.add(plainPart), e.add(securePart)); err != nil {
		return entry{}, err
	}
	return e.withProfile()
}

// withProfile fills an entry in from the vendor profile that it names.
func (e entry) withProfile() (entry, error) {
	name := cmp.Or(e.values["profile"], e.values["cloud"])
	if name == "" {
		return e, nil
	}
	public, err := findFile("clouds-public", "")
	if err != nil {
		return e, err
	}
	node := public.section("public-clouds")[name]
	if node == nil {
		// The profiles that are built into the CLI give a URL and regions. An entry that has its own can do without.
		login := e.values.flat()
		hasRegion := len(e.knownRegions()) > 0 || os.Getenv("OS_REGION_NAME") != ""
		if login["auth_url"] == "" || !hasRegion || strings.Contains(name, "://") {
			return e, errors.New("its profile is not in a clouds-public.yaml, and built-in or remote profiles are " +
				"not supported; replace profile with auth_url and region_name")
		}
		return e, nil
	}

	profile := entry{values: settings{}}
	if err := profile.add(node); err != nil {
		return e, fmt.Errorf("%s: %w", public.path, err)
	}
	if own := e.knownRegions(); len(own) > 0 {
		profile.regions = own
	}
	maps.Copy(profile.values, e.values)
	return profile, nil
}

// knownRegions returns the regions that the entry allows, with its default first.
func (e entry) knownRegions() []region {
	names := e.values.flat()["region_name"]
	if len(e.regions) > 0 || names == "" {
		return e.regions
	}
	var regions []region
	for name := range strings.SplitSeq(names, ",") {
		regions = append(regions, region{name: name})
	}
	return regions
}

// add lays a part of a file over the entry.
func (e *entry) add(node *yaml.Node) error {
	fields := fieldsOf(node)
	for _, key := range []string{"region_name", "regions"} {
		list := fields[key]
		if list == nil || list.Kind != yaml.SequenceNode {
			continue
		}
		delete(fields, key)
		e.regions = nil
		for _, item := range list.Content {
			r, err := readRegion(followAlias(item))
			if err != nil {
				return err
			}
			e.regions = append(e.regions, r)
		}
	}
	if list := fields["regions"]; list != nil && list.Tag != nullTag {
		return fmt.Errorf("line %d: regions must be a list", list.Line)
	}
	return e.values.addFields(fields)
}

func readRegion(node *yaml.Node) (region, error) {
	if node.Kind == yaml.ScalarNode {
		return region{name: node.Value}, nil
	}
	fields := fieldsOf(node)
	if fields["name"] == nil {
		return region{}, fmt.Errorf("line %d: an item of regions has no name", node.Line)
	}
	r := region{name: fields["name"].Value, values: settings{}}
	return r, r.values.addFields(fieldsOf(fields["values"]))
}

const nullTag = "!!null"

// addFields stores the values of an entry and of its auth block as they are written, so that 0123 stays a password.
func (s settings) addFields(fields map[string]*yaml.Node) error {
	for prefix, block := range map[string]map[string]*yaml.Node{"": fields, authPrefix: fieldsOf(fields["auth"])} {
		for written, node := range block {
			key := strings.ReplaceAll(written, "-", "_")
			switch {
			case node.Tag == nullTag:
				s[prefix+key] = ""
			case node.Kind == yaml.ScalarNode:
				s[prefix+key] = node.Value
			case bearsOnLogin(key):
				return fmt.Errorf("line %d: %s must be one value; if it is, put it in quotes", node.Line, key)
			}
		}
	}
	return nil
}

// fieldsOf returns the values of a mapping, with its merges resolved. Of keys that repeat, the last counts, as in the
// CLI; the YAML library would refuse the whole mapping.
func fieldsOf(node *yaml.Node) map[string]*yaml.Node {
	fields := map[string]*yaml.Node{}
	seen := map[*yaml.Node]bool{}
	// The queue holds the mappings that are still to be read, with the strongest first.
	for queue := []*yaml.Node{node}; len(queue) > 0; {
		current := followAlias(queue[0])
		queue = queue[1:]
		if current == nil || seen[current] {
			continue
		}
		seen[current] = true
		if current.Kind == yaml.SequenceNode {
			queue = slices.Concat(current.Content, queue)
			continue
		}
		for i := len(current.Content) - 2; i >= 0; i -= 2 {
			key, value := current.Content[i], followAlias(current.Content[i+1])
			if key.Tag == "!!merge" {
				queue = slices.Insert(queue, 0, value)
			} else if fields[key.Value] == nil {
				fields[key.Value] = value
			}
		}
	}
	return fields
}

func followAlias(node *yaml.Node) *yaml.Node {
	if node != nil && node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// configFile is one of the CLI's files. It is the zero value if there is none.
type configFile struct {
	path string
	root *yaml.Node
}

func (f configFile) section(name string) map[string]*yaml.Node {
	return fieldsOf(fieldsOf(f.root)[name])
}

func (f configFile) noEntry() error {
	if f.path == "" {
		return errors.New("there is no clouds.yaml in this folder, ~/.config/openstack or /etc/openstack; " +
			"set OS_CLIENT_CONFIG_FILE")
	}
	names := slices.Sorted(maps.Keys(f.section("clouds")))
	return fmt.Errorf("not found in %s, which has: %s", f.path, cmp.Or(strings.Join(names, ", "), "no clouds"))
}

// findFile reads the file that a variable names, or else the first that the CLI would find.
func findFile(base, variable string) (configFile, error) {
	if path := os.Getenv(variable); path != "" {
		file, err := readFile(path)
		if err != nil {
			return file, fmt.Errorf("%s: %w", variable, err)
		}
		return file, nil
	}
	for _, folder := range configFolders() {
		for _, extension := range []string{".yaml", ".yml", ".json"} {
			file, err := readFile(filepath.Join(folder, base+extension))
			if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
				return file, err
			}
		}
	}
	return configFile{}, nil
}

func configFolders() []string {
	own := filepath.Join(xdg.ConfigHome, "openstack")
	if runtime.GOOS == "windows" {
		own = filepath.Join(own, "openstack")
	}
	folders := []string{".", own, expandHome("~/.config/openstack")}
	for _, shared := range xdg.ConfigDirs {
		folders = append(folders, filepath.Join(shared, "openstack"))
	}
	return append(folders, "/etc/openstack")
}

var lineOfError = regexp.MustCompile(`^yaml:( line \d+:)`)

func readFile(path string) (configFile, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return configFile{}, err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil {
		// The library quotes what it cannot read, which may be a password, so we keep only the line's number.
		line := ""
		if match := lineOfError.FindStringSubmatch(err.Error()); match != nil {
			line = match[1]
		}
		return configFile{}, fmt.Errorf("%s:%s not valid YAML; indent with spaces, and put a value that starts "+
			"with a sign such as * in quotes", path, line)
	}
	file := configFile{path: path}
	if len(document.Content) > 0 {
		file.root = document.Content[0]
	}
	return file, nil
}

func expandHome(path string) string {
	if rest, found := strings.CutPrefix(path, "~/"); found {
		home, _ := os.UserHomeDir() // With no home, the file is not found.
		return filepath.Join(home, rest)
	}
	return path
}
