package main

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/allowlistsync/allowlistsync/internal/gate/server"
)

func setupGate(ctx context.Context, mgr manager.Manager, o *options) error {
	if o.gate.Address == off {
		o.gate.Address = ""
	}
	o.gate.Google, o.gate.Mirrors, o.gate.OwnNamespace, o.gate.Count = o.observeOnly, o.mirrors, o.namespace, gateAnswers
	return server.Setup(ctx, mgr, o.gate)
}
