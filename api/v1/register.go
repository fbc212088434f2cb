// Package v1 holds the auto.gke.io/v1 kinds: AllowlistSynchronizer and
// WorkloadAllowlist. It depends on apimachinery only.
//
// +kubebuilder:object:generate=true
// +groupName=auto.gke.io
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The kinds in this group.
const (
	AllowlistSynchronizerKind = "AllowlistSynchronizer"
	WorkloadAllowlistKind     = "WorkloadAllowlist"
)

// GroupVersion is the group and version of both kinds.
var GroupVersion = schema.GroupVersion{Group: "auto.gke.io", Version: "v1"}

var schemeBuilder = runtime.NewSchemeBuilder(func(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion,
		&AllowlistSynchronizer{}, &AllowlistSynchronizerList{},
		&WorkloadAllowlist{}, &WorkloadAllowlistList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
})

// AddToScheme registers both kinds.
var AddToScheme = schemeBuilder.AddToScheme
