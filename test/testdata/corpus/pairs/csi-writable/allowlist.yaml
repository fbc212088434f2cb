# A storage driver that mounts volumes for other pods.
apiVersion: auto.gke.io/v1
kind: WorkloadAllowlist
metadata:
  name: example-csi-v1.1.0
  annotations:
    autopilot.gke.io/no-connect: "true"
minGKEVersion: 1.30.0-gke.1000
exemptions:
  - autogke-disallow-privilege
  - autogke-no-write-mode-hostpath
matchingCriteria:
  containers:
    - name: driver
      image: ^(eu\.|us\.)?registry\.example/csi(:1\.[0-9]+\.[0-9]+)?$
      args:
        - --endpoint=unix:///csi/csi.sock
        - ^--v=[0-5]$
      env:
        - name: NODE_NAME
      securityContext:
        privileged: true # Bidirectional mounts need it.
      volumeMounts:
        - {name: socket, mountPath: /csi}
        - {name: pods, mountPath: /var/lib/kubelet/pods}
    - name: registrar
      image: registry.example/registrar
      volumeMounts:
        - {name: socket, mountPath: /csi, readOnly: true}
  volumes:
    - name: socket
      hostPath:
        path: /var/lib/kubelet/plugins/csi.example.com
    - name: pods
      hostPath:
        path: /var/lib/kubelet/pods
