package policy

import (
	_ "crypto/sha256" // Lets package reference parse digests.
	"fmt"
	"slices"
	"strings"

	"github.com/distribution/reference"
)

// image is a container's image, taken apart.
type image struct {
	// repository is empty if the reference is malformed. suffix is the tag and digest, and digest is bare hex.
	repository, suffix, digest string
	// names is every way in which an entry may name the image.
	names []string
}

// maxReferenceLength is more than a repository, a tag and a digest can come to.
const maxReferenceLength = 1024

func parseImage(text string) image {
	out := image{names: []string{text}}
	if len(text) > maxReferenceLength {
		return out
	}
	parsed, _ := reference.Parse(text)
	if named, ok := parsed.(reference.Named); ok {
		out.repository, out.suffix, out.names = named.Name(), strings.TrimPrefix(text, named.Name()), nil
		out.addName(out.repository)
	}
	if digested, ok := parsed.(reference.Digested); ok && digested.Digest().Algorithm() == "sha256" {
		out.digest = digested.Digest().Encoded()
	}
	return out
}

func (i *image) addName(repository string) {
	i.names = append(slices.Clip(i.names), repository)
	if i.suffix != "" {
		i.names = append(i.names, repository+i.suffix)
	}
}

// Mirror makes an image under Prefix count as the same one under Upstream.
type Mirror struct{ Prefix, Upstream string }

// ParseMirrors reads values of the form PREFIX=UPSTREAM.
func ParseMirrors(values []string) (mirrors []Mirror, err error) {
	for _, value := range values {
		prefix, upstream, _ := strings.Cut(value, "=")
		m := Mirror{strings.TrimSuffix(prefix, "/"), strings.TrimSuffix(upstream, "/")}
		if !canHoldImages(m.Prefix) || !canHoldImages(m.Upstream) {
			return nil, fmt.Errorf("write PREFIX=UPSTREAM with no scheme, tag or *, as in mirror.example/hub=docker.io, not %q", value)
		}
		if slices.ContainsFunc(mirrors, func(other Mirror) bool { return other.Prefix == m.Prefix }) {
			return nil, fmt.Errorf("%s is given twice", m.Prefix)
		}
		mirrors = append(mirrors, m)
	}
	return mirrors, nil
}

func canHoldImages(prefix string) bool {
	_, err := reference.WithName(prefix + "/image")
	return err == nil
}

// covers goes by whole path segments. A Prefix that is only a host is no image's name.
func (m Mirror) covers(repository string) bool {
	if repository == m.Prefix {
		return strings.Contains(m.Prefix, "/")
	}
	return strings.HasPrefix(repository, m.Prefix+"/")
}

// mirrored returns the image with the names that the most specific mirror gives it.
func (i image) mirrored(mirrors []Mirror) image {
	var best Mirror
	for _, m := range mirrors {
		if m.covers(i.repository) && len(m.Prefix) > len(best.Prefix) {
			best = m
		}
	}
	if best.Prefix == "" {
		return i
	}
	upstream := best.Upstream + strings.TrimPrefix(i.repository, best.Prefix)
	i.addName(upstream)
	// Charts leave out docker.io/ and library/, and a rewrite to the mirror puts them in.
	if named, err := reference.ParseNormalizedNamed(upstream); err == nil && reference.FamiliarName(named) != upstream {
		i.addName(reference.FamiliarName(named))
	}
	return i
}

// mirrored returns the pod with each image mirrored.
func (p *Pod) mirrored(mirrors []Mirror) *Pod {
	if len(mirrors) == 0 {
		return p
	}
	out := *p
	out.containers, out.initContainers = slices.Clone(p.containers), slices.Clone(p.initContainers)
	for c := range out.all {
		c.image = c.image.mirrored(mirrors)
	}
	return &out
}
