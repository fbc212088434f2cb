package controllers

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/allowlistsync/allowlistsync/controllers/plan"
	"github.com/allowlistsync/allowlistsync/internal/signed"
	"github.com/allowlistsync/allowlistsync/internal/store"
)

// +kubebuilder:rbac:groups="",resources=configmaps,verbs=create,namespace=allowlistsync-system
// +kubebuilder:rbac:groups="",resources=configmaps,resourceNames=allowlistsync-indexes,verbs=get;update,namespace=allowlistsync-system

// recordsName is that of the ConfigMap with a key for each bucket, as in s3.my-allowlists.
const recordsName = "allowlistsync-indexes"

// records keeps each bucket's signed.Record in the manager's namespace. It is safe for concurrent use.
type records struct {
	configMaps coreclient.ConfigMapInterface

	mu sync.Mutex
	// known is the version last seen, or nil. A write is conditional on it, so no record ever goes back in time.
	known *corev1.ConfigMap
}

func recordKey(bucket store.Bucket) string { return string(bucket.Kind()) + "." + bucket.Name() }

func (r *records) Load(ctx context.Context, bucket store.Bucket) (signed.Record, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	r.known = nil
	return r.load(ctx, bucket)
}

func (r *records) load(ctx context.Context, bucket store.Bucket) (record signed.Record, err error) {
	if r.known == nil {
		stored, err := r.configMaps.Get(ctx, recordsName, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			stored, err = &corev1.ConfigMap{Name: recordsName}, nil
		}
		if err != nil {
			return record, err
		}
		r.known = stored
	}
	if text, has := r.known.Data[recordKey(bucket)]; has {
		if err := json.Unmarshal([]byte(text), &record); err != nil {
			r.known = nil
			return signed.Record{}, fmt.Errorf("the key %s of the ConfigMap %s is malformed: %w", recordKey(bucket), recordsName, err)
		}
	}
	return record, nil
}

func (r *records) Save(ctx context.Context, bucket store.Bucket, record signed.Record) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := r.save(ctx, bucket, record)
	if wasBehind := apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err); wasBehind {
		return r.save(ctx, bucket, record)
	}
	return err
}

func (r *records) save(ctx context.Context, bucket store.Bucket, record signed.Record) error {
	stored, err := r.load(ctx, bucket)
	if err != nil {
		return err
	}
	next := r.known
	r.known = nil
	if stored.Issued.After(record.Issued) {
		return fmt.Errorf("the ConfigMap %s has a later one", recordsName)
	}
	text, err := json.Marshal(record)
	if err != nil {
		return err
	}
	if next.Data == nil {
		next.Data = map[string]string{}
	}
	next.Data[recordKey(bucket)] = string(text)
	if next.ResourceVersion == "" {
		next, err = r.configMaps.Create(ctx, next, metav1.CreateOptions{FieldManager: plan.FieldManager})
	} else {
		next, err = r.configMaps.Update(ctx, next, metav1.UpdateOptions{FieldManager: plan.FieldManager})
	}
	if err == nil {
		r.known = next
	}
	return err
}
