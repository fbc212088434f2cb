// Package v1alpha1 holds read-only models of Argo's Application, ApplicationSet
// and Rollout. Specs and operations are whole; a status has only some fields, so
// never write one of these objects back.
//
// Optional booleans and numbers are pointers, because Argo defaults several of
// them to something other than zero.
//
// +kubebuilder:object:generate=true
// +kubebuilder:skip
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the group and version of all three kinds.
var GroupVersion = schema.GroupVersion{Group: "argoproj.io", Version: "v1alpha1"}

var schemeBuilder = runtime.NewSchemeBuilder(func(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion,
		&Application{}, &ApplicationList{},
		&ApplicationSet{}, &ApplicationSetList{},
		&Rollout{}, &RolloutList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
})

// AddToScheme registers the kinds.
var AddToScheme = schemeBuilder.AddToScheme

// Metadata is labels and annotations to put on something that Argo creates.
type Metadata struct {
	Labels      map[string]string `json:"labels,omitzero"`
	Annotations map[string]string `json:"annotations,omitzero"`
}

// NameValue is a named string.
type NameValue struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// NameReference names another object.
type NameReference struct {
	Name string `json:"name,omitempty"`
}
