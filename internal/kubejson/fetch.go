package kubejson

import (
	"context"

	"k8s.io/client-go/rest"
)

// Body returns that of a request's answer. Unlike DoRaw, it gives the API server's own words for an error.
func Body(ctx context.Context, request *rest.Request) ([]byte, error) {
	result := request.Do(ctx)
	data, _ := result.Raw()
	return data, result.Error()
}

// Fetch skims a request's answer, so that one odd item fails no list.
func Fetch(ctx context.Context, request *rest.Request, into any) error {
	data, err := Body(ctx, request)
	if err != nil {
		return err
	}
	return Skim(data, into)
}
