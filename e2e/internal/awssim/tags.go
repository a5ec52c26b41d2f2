package awssim

import "strings"

// maxTags is how many tags one resource can have.
const maxTags = 50

// tag is a tag as EC2 spells it.
type tag struct {
	Key   string `xml:"key"`
	Value string `xml:"value"`
}

// balancerTag is a tag as Elastic Load Balancing spells it.
type balancerTag struct {
	Key   string
	Value string
}

// ec2Tags returns the tags that a call gives to the resource that it creates.
func ec2Tags(p params, resourceType string) ([]tag, error) {
	var tags []tag
	for _, spec := range p.structures("TagSpecification") {
		if spec["ResourceType"] != resourceType {
			return nil, refuse("InvalidParameterValue", "'%s' is not a valid taggable resource type for this operation.",
				spec["ResourceType"])
		}
		for _, t := range spec.structures("Tag") {
			if strings.HasPrefix(t["Key"], "aws:") {
				return nil, refuse("InvalidParameterValue", "Tag keys starting with 'aws:' are reserved")
			}
			tags = append(tags, tag{t["Key"], t["Value"]})
		}
	}
	if len(tags) > maxTags {
		return nil, refuse("TagLimitExceeded", "A resource can have at most %d tags", maxTags)
	}
	return tags, nil
}

// balancerTags returns the tags that a call gives to a new load balancer.
func balancerTags(p params) ([]balancerTag, error) {
	var tags []balancerTag
	for _, t := range p.structures("Tags.member") {
		tags = append(tags, balancerTag{t["Key"], t["Value"]})
	}
	if len(tags) > maxTags {
		return nil, refuse("TooManyTags", "A load balancer can have at most %d tags", maxTags)
	}
	return tags, nil
}
