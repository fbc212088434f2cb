package harness

import (
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// ArgoCRDs names the CRDs that InstallArgoStandIns installs.
var ArgoCRDs = []string{"applications.argoproj.io", "applicationsets.argoproj.io", "rollouts.argoproj.io"}

// InstallArgoStandIns installs Argo's three kinds with no schema, so that tests need nothing of Argo's.
func (c *Cluster) InstallArgoStandIns() error {
	var crds []*apiextensionsv1.CustomResourceDefinition
	for i, kind := range []string{"Application", "ApplicationSet", "Rollout"} {
		plural, group, _ := strings.Cut(ArgoCRDs[i], ".")
		crds = append(crds, &apiextensionsv1.CustomResourceDefinition{
			Name: ArgoCRDs[i],
			Spec: apiextensionsv1.CustomResourceDefinitionSpec{
				Group: group, Scope: apiextensionsv1.NamespaceScoped,
				Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, Plural: plural},
				Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
					Name: "v1alpha1", Served: true, Storage: true,
					Schema: &apiextensionsv1.CustomResourceValidation{
						OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
					},
				}},
			},
		})
	}
	_, err := envtest.InstallCRDs(c.Config, envtest.CRDInstallOptions{CRDs: crds, MaxTime: time.Minute})
	return err
}

// RemoveArgo deletes those CRDs, and with them their objects.
func (c *Cluster) RemoveArgo() error {
	_, err := c.Kubectl("", append([]string{"delete", "crd", "--ignore-not-found"}, ArgoCRDs...)...)
	return err
}
