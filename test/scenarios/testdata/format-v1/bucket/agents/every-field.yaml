apiVersion: auto.gke.io/v1
kind: WorkloadAllowlist
metadata:
  name: every-field
  labels: {team: core, tier: ""}
  annotations:
    autopilot.gke.io/no-connect: "false"
    note: "café <b> & \"quotes\" \u2028 \t 🚀"
minGKEVersion: 1.30.0-gke.1
exemptions: [autogke-disallow-privilege, autogke-disallow-hostnamespaces]
containerImageDigests:
- containerName: full
  imageDigests: [0000000000000000000000000000000000000000000000000000000000000000]
matchingCriteria:
  hostIPC: true
  hostNetwork: true
  hostPID: true
  hostUsers: true
  securityContext:
    appArmorProfile: {type: Unconfined}
  containers:
  - name: agent
    image: every-field
    securityContext: {privileged: true}
  - name: full
    image: ^registry\.example/full(:.*)?$
    args: ["a<b>&c", "\b\f\n\x7f\u0085\u2029", ""]
    command: [/bin/full]
    env: [{name: A}, {name: B, value: b}]
    envFrom: [{configMapRef: {name: c}}, {secretRef: {}}, {}]
    lifecycle:
      postStart: {exec: {command: [start]}}
      preStop: {exec: {}}
    livenessProbe: {exec: {command: [live]}}
    readinessProbe: {}
    startupProbe: {exec: {command: [up]}}
    securityContext:
      capabilities: {add: [SYS_ADMIN], drop: [ALL]}
      appArmorProfile: {type: Localhost, localhostProfile: full}
    volumeMounts: [{name: host, mountPath: /host, readOnly: true, subPath: logs}]
    volumeDevices: [{name: claim, devicePath: /dev/claim}]
  initContainers:
  - name: init
    securityContext: {}
  volumes:
  - {name: host, hostPath: {path: /}}
  - {name: config, configMap: {name: c, defaultMode: 0}}
  - {name: nfs, nfs: {path: /export, readOnly: true}}
  - {name: disk, gcePersistentDisk: {pdName: d, fsType: ext4, partition: 2, readOnly: true}}
  - {name: claim, persistentVolumeClaim: {readOnly: true}}
  - {name: scratch}
