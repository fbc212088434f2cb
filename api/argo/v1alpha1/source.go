package v1alpha1

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// ApplicationSource is where manifests come from.
type ApplicationSource struct {
	RepoURL        string `json:"repoURL"`
	Path           string `json:"path,omitempty"`
	Chart          string `json:"chart,omitempty"`
	TargetRevision string `json:"targetRevision,omitempty"`
	TagPrefix      string `json:"tagPrefix,omitempty"`
	Name           string `json:"name,omitempty"`
	Ref            string `json:"ref,omitempty"`
	SourceTools    `json:",inline"`
}

// SourceTools configures the tool that renders a source.
type SourceTools struct {
	Directory *ApplicationSourceDirectory `json:"directory,omitempty"`
	Helm      *ApplicationSourceHelm      `json:"helm,omitempty"`
	Kustomize *ApplicationSourceKustomize `json:"kustomize,omitempty"`
	Plugin    *ApplicationSourcePlugin    `json:"plugin,omitempty"`
}

// ApplicationSourceDirectory reads plain manifests and Jsonnet.
type ApplicationSourceDirectory struct {
	Recurse *bool                     `json:"recurse,omitempty"`
	Include string                    `json:"include,omitempty"`
	Exclude string                    `json:"exclude,omitempty"`
	Jsonnet *ApplicationSourceJsonnet `json:"jsonnet,omitempty"`
}

// ApplicationSourceJsonnet configures Jsonnet.
type ApplicationSourceJsonnet struct {
	ExtVars []JsonnetVar `json:"extVars,omitzero"`
	TLAs    []JsonnetVar `json:"tlas,omitzero"`
	Libs    []string     `json:"libs,omitzero"`
}

// JsonnetVar is an input to Jsonnet.
type JsonnetVar struct {
	NameValue `json:",inline"`
	Code      *bool `json:"code,omitempty"`
}

// ApplicationSourceHelm configures Helm.
type ApplicationSourceHelm struct {
	ReleaseName             string                `json:"releaseName,omitempty"`
	Namespace               string                `json:"namespace,omitempty"`
	Version                 string                `json:"version,omitempty"`
	KubeVersion             string                `json:"kubeVersion,omitempty"`
	APIVersions             []string              `json:"apiVersions,omitzero"`
	Values                  string                `json:"values,omitempty"`
	ValuesObject            *runtime.RawExtension `json:"valuesObject,omitempty"`
	ValueFiles              []string              `json:"valueFiles,omitzero"`
	IgnoreMissingValueFiles *bool                 `json:"ignoreMissingValueFiles,omitempty"`
	Parameters              []HelmParameter       `json:"parameters,omitzero"`
	FileParameters          []HelmFileParameter   `json:"fileParameters,omitzero"`
	PassCredentials         *bool                 `json:"passCredentials,omitempty"`
	SkipCRDs                *bool                 `json:"skipCrds,omitempty"`
	SkipSchemaValidation    *bool                 `json:"skipSchemaValidation,omitempty"`
	SkipTests               *bool                 `json:"skipTests,omitempty"`
}

// HelmParameter is a --set value.
type HelmParameter struct {
	Name        string `json:"name,omitempty"`
	Value       string `json:"value,omitempty"`
	ForceString *bool  `json:"forceString,omitempty"`
}

// HelmFileParameter is a --set-file value.
type HelmFileParameter struct {
	Name string `json:"name,omitempty"`
	Path string `json:"path,omitempty"`
}

// ApplicationSourceKustomize configures Kustomize.
type ApplicationSourceKustomize struct {
	Version                   string             `json:"version,omitempty"`
	KubeVersion               string             `json:"kubeVersion,omitempty"`
	APIVersions               []string           `json:"apiVersions,omitzero"`
	Namespace                 string             `json:"namespace,omitempty"`
	NamePrefix                string             `json:"namePrefix,omitempty"`
	NameSuffix                string             `json:"nameSuffix,omitempty"`
	Images                    []string           `json:"images,omitzero"`
	Replicas                  []KustomizeReplica `json:"replicas,omitzero"`
	Patches                   []KustomizePatch   `json:"patches,omitzero"`
	Components                []string           `json:"components,omitzero"`
	IgnoreMissingComponents   *bool              `json:"ignoreMissingComponents,omitempty"`
	CommonAnnotations         map[string]string  `json:"commonAnnotations,omitzero"`
	CommonAnnotationsEnvsubst *bool              `json:"commonAnnotationsEnvsubst,omitempty"`
	ForceCommonAnnotations    *bool              `json:"forceCommonAnnotations,omitempty"`
	CommonLabels              map[string]string  `json:"commonLabels,omitzero"`
	ForceCommonLabels         *bool              `json:"forceCommonLabels,omitempty"`
	LabelWithoutSelector      *bool              `json:"labelWithoutSelector,omitempty"`
	LabelIncludeTemplates     *bool              `json:"labelIncludeTemplates,omitempty"`
}

// KustomizeReplica overrides a workload's replica count.
type KustomizeReplica struct {
	Name  string             `json:"name"`
	Count intstr.IntOrString `json:"count"`
}

// KustomizePatch is a patch, inline or in a file.
type KustomizePatch struct {
	Patch   string             `json:"patch,omitempty"`
	Path    string             `json:"path,omitempty"`
	Target  *KustomizeSelector `json:"target,omitempty"`
	Options map[string]bool    `json:"options,omitzero"`
}

// KustomizeSelector picks the objects to patch.
type KustomizeSelector struct {
	Group              string `json:"group,omitempty"`
	Version            string `json:"version,omitempty"`
	Kind               string `json:"kind,omitempty"`
	Namespace          string `json:"namespace,omitempty"`
	Name               string `json:"name,omitempty"`
	LabelSelector      string `json:"labelSelector,omitempty"`
	AnnotationSelector string `json:"annotationSelector,omitempty"`
}

// ApplicationSourcePlugin configures a config management plugin.
type ApplicationSourcePlugin struct {
	Name       string            `json:"name,omitempty"`
	Env        []NameValue       `json:"env,omitzero"`
	Parameters []PluginParameter `json:"parameters,omitzero"`
}

// PluginParameter is a string, a list or a map for a plugin.
type PluginParameter struct {
	Name   string            `json:"name,omitempty"`
	String *string           `json:"string,omitempty"`
	Array  []string          `json:"array,omitzero"`
	Map    map[string]string `json:"map,omitzero"`
}
