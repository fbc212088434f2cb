---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: workloadallowlists.auto.gke.io
spec:
  group: auto.gke.io
  names:
    kind: WorkloadAllowlist
    listKind: WorkloadAllowlistList
    plural: workloadallowlists
    singular: workloadallowlist
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.annotations.allowlistsync\.io/source
      name: Source
      type: string
    - jsonPath: .metadata.annotations.allowlistsync\.io/source-generation
      name: Generation
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: WorkloadAllowlist exempts the pods that it matches from some
          security constraints.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          containerImageDigests:
            description: Image digests that a container may run from any repository.
            items:
              description: ContainerImageDigests lists the digests allowed for one
                container.
              properties:
                containerName:
                  description: The name of a container in matchingCriteria.
                  type: string
                imageDigests:
                  description: SHA-256 digests in hex, without the "sha256:" prefix.
                  items:
                    type: string
                  type: array
              required:
              - containerName
              - imageDigests
              type: object
            type: array
          exemptions:
            description: The constraints that a matching pod may violate, such as
              autogke-disallow-privilege.
            items:
              type: string
            type: array
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          matchingCriteria:
            description: The most that a pod may ask for and still match.
            properties:
              containers:
                description: The containers that the pod may have.
                items:
                  description: Container describes a container that a pod may have.
                  properties:
                    args:
                      description: The arguments that the container may have. Each
                        may be a ^pattern$.
                      items:
                        type: string
                      type: array
                    command:
                      description: The container's exact command.
                      items:
                        type: string
                      type: array
                    env:
                      description: The environment variables that the container may
                        set.
                      items:
                        description: EnvVar names an environment variable.
                        properties:
                          name:
                            description: The variable's name, or a ^pattern$.
                            type: string
                          value:
                            description: If set, the variable must have this literal
                              value.
                            type: string
                        required:
                        - name
                        type: object
                      type: array
                    envFrom:
                      description: The ConfigMaps and Secrets that the container may
                        load as environment.
                      items:
                        description: EnvFromSource names a ConfigMap or a Secret.
                        properties:
                          configMapRef:
                            description: A ConfigMap in the pod's namespace.
                            properties:
                              name:
                                description: The object's exact name.
                                type: string
                            type: object
                          secretRef:
                            description: A Secret in the pod's namespace.
                            properties:
                              name:
                                description: The object's exact name.
                                type: string
                            type: object
                        type: object
                      type: array
                    image:
                      description: |-
                        The image. Without a tag it matches any tag. A value that starts with ^ and
                        ends with $ is an RE2 pattern.
                      type: string
                    lifecycle:
                      description: The commands that the container's lifecycle hooks
                        may have.
                      properties:
                        postStart:
                          description: The hook that runs after the container starts.
                          properties:
                            exec:
                              description: The command that it runs.
                              properties:
                                command:
                                  description: The exact command.
                                  items:
                                    type: string
                                  type: array
                              type: object
                          type: object
                        preStop:
                          description: The hook that runs before the container stops.
                          properties:
                            exec:
                              description: The command that it runs.
                              properties:
                                command:
                                  description: The exact command.
                                  items:
                                    type: string
                                  type: array
                              type: object
                          type: object
                      type: object
                    livenessProbe:
                      description: The command of the container's liveness probe.
                      properties:
                        exec:
                          description: The command that it runs.
                          properties:
                            command:
                              description: The exact command.
                              items:
                                type: string
                              type: array
                          type: object
                      type: object
                    name:
                      description: |-
                        The container's name. It is compared only if the pod's label
                        cloud.google.com/matching-allowlist names this allowlist.
                      type: string
                    readinessProbe:
                      description: The command of the container's readiness probe.
                      properties:
                        exec:
                          description: The command that it runs.
                          properties:
                            command:
                              description: The exact command.
                              items:
                                type: string
                              type: array
                          type: object
                      type: object
                    securityContext:
                      description: The privileges that the container may have.
                      properties:
                        appArmorProfile:
                          description: The AppArmor profile that it may use.
                          properties:
                            localhostProfile:
                              description: The profile's name on the node, for the
                                type Localhost.
                              type: string
                            type:
                              description: RuntimeDefault, Localhost or Unconfined.
                              type: string
                          required:
                          - type
                          type: object
                        capabilities:
                          description: The Linux capabilities that it may add and
                            must drop.
                          properties:
                            add:
                              description: The container may add any of these.
                              items:
                                type: string
                              type: array
                            drop:
                              description: The container must drop all of these, or
                                ALL.
                              items:
                                type: string
                              type: array
                          type: object
                        privileged:
                          description: Whether the container may be privileged.
                          type: boolean
                      type: object
                    startupProbe:
                      description: The command of the container's startup probe.
                      properties:
                        exec:
                          description: The command that it runs.
                          properties:
                            command:
                              description: The exact command.
                              items:
                                type: string
                              type: array
                          type: object
                      type: object
                    volumeDevices:
                      description: The block devices that the container may have.
                      items:
                        description: VolumeDevice describes a block device that a
                          container may have.
                        properties:
                          devicePath:
                            description: The exact path in the container.
                            type: string
                          name:
                            description: The volume's name.
                            type: string
                        required:
                        - devicePath
                        - name
                        type: object
                      type: array
                    volumeMounts:
                      description: The mounts that the container may have.
                      items:
                        description: VolumeMount describes a mount that a container
                          may have.
                        properties:
                          mountPath:
                            description: The exact path in the container.
                            type: string
                          name:
                            description: The volume's name.
                            type: string
                          readOnly:
                            description: If true, the mount must be read-only.
                            type: boolean
                          subPath:
                            description: If set, the mount must have this subPath.
                            type: string
                        required:
                        - mountPath
                        - name
                        type: object
                      type: array
                  required:
                  - name
                  type: object
                nullable: true
                type: array
              hostIPC:
                description: Whether the pod may share the node's IPC namespace.
                type: boolean
              hostNetwork:
                description: Whether the pod may share the node's network namespace.
                type: boolean
              hostPID:
                description: Whether the pod may share the node's process namespace.
                type: boolean
              hostUsers:
                description: Whether the pod may set hostUsers to true.
                type: boolean
              initContainers:
                description: The init containers that the pod may have.
                items:
                  description: Container describes a container that a pod may have.
                  properties:
                    args:
                      description: The arguments that the container may have. Each
                        may be a ^pattern$.
                      items:
                        type: string
                      type: array
                    command:
                      description: The container's exact command.
                      items:
                        type: string
                      type: array
                    env:
                      description: The environment variables that the container may
                        set.
                      items:
                        description: EnvVar names an environment variable.
                        properties:
                          name:
                            description: The variable's name, or a ^pattern$.
                            type: string
                          value:
                            description: If set, the variable must have this literal
                              value.
                            type: string
                        required:
                        - name
                        type: object
                      type: array
                    envFrom:
                      description: The ConfigMaps and Secrets that the container may
                        load as environment.
                      items:
                        description: EnvFromSource names a ConfigMap or a Secret.
                        properties:
                          configMapRef:
                            description: A ConfigMap in the pod's namespace.
                            properties:
                              name:
                                description: The object's exact name.
                                type: string
                            type: object
                          secretRef:
                            description: A Secret in the pod's namespace.
                            properties:
                              name:
                                description: The object's exact name.
                                type: string
                            type: object
                        type: object
                      type: array
                    image:
                      description: |-
                        The image. Without a tag it matches any tag. A value that starts with ^ and
                        ends with $ is an RE2 pattern.
                      type: string
                    lifecycle:
                      description: The commands that the container's lifecycle hooks
                        may have.
                      properties:
                        postStart:
                          description: The hook that runs after the container starts.
                          properties:
                            exec:
                              description: The command that it runs.
                              properties:
                                command:
                                  description: The exact command.
                                  items:
                                    type: string
                                  type: array
                              type: object
                          type: object
                        preStop:
                          description: The hook that runs before the container stops.
                          properties:
                            exec:
                              description: The command that it runs.
                              properties:
                                command:
                                  description: The exact command.
                                  items:
                                    type: string
                                  type: array
                              type: object
                          type: object
                      type: object
                    livenessProbe:
                      description: The command of the container's liveness probe.
                      properties:
                        exec:
                          description: The command that it runs.
                          properties:
                            command:
                              description: The exact command.
                              items:
                                type: string
                              type: array
                          type: object
                      type: object
                    name:
                      description: |-
                        The container's name. It is compared only if the pod's label
                        cloud.google.com/matching-allowlist names this allowlist.
                      type: string
                    readinessProbe:
                      description: The command of the container's readiness probe.
                      properties:
                        exec:
                          description: The command that it runs.
                          properties:
                            command:
                              description: The exact command.
                              items:
                                type: string
                              type: array
                          type: object
                      type: object
                    securityContext:
                      description: The privileges that the container may have.
                      properties:
                        appArmorProfile:
                          description: The AppArmor profile that it may use.
                          properties:
                            localhostProfile:
                              description: The profile's name on the node, for the
                                type Localhost.
                              type: string
                            type:
                              description: RuntimeDefault, Localhost or Unconfined.
                              type: string
                          required:
                          - type
                          type: object
                        capabilities:
                          description: The Linux capabilities that it may add and
                            must drop.
                          properties:
                            add:
                              description: The container may add any of these.
                              items:
                                type: string
                              type: array
                            drop:
                              description: The container must drop all of these, or
                                ALL.
                              items:
                                type: string
                              type: array
                          type: object
                        privileged:
                          description: Whether the container may be privileged.
                          type: boolean
                      type: object
                    startupProbe:
                      description: The command of the container's startup probe.
                      properties:
                        exec:
                          description: The command that it runs.
                          properties:
                            command:
                              description: The exact command.
                              items:
                                type: string
                              type: array
                          type: object
                      type: object
                    volumeDevices:
                      description: The block devices that the container may have.
                      items:
                        description: VolumeDevice describes a block device that a
                          container may have.
                        properties:
                          devicePath:
                            description: The exact path in the container.
                            type: string
                          name:
                            description: The volume's name.
                            type: string
                        required:
                        - devicePath
                        - name
                        type: object
                      type: array
                    volumeMounts:
                      description: The mounts that the container may have.
                      items:
                        description: VolumeMount describes a mount that a container
                          may have.
                        properties:
                          mountPath:
                            description: The exact path in the container.
                            type: string
                          name:
                            description: The volume's name.
                            type: string
                          readOnly:
                            description: If true, the mount must be read-only.
                            type: boolean
                          subPath:
                            description: If set, the mount must have this subPath.
                            type: string
                        required:
                        - mountPath
                        - name
                        type: object
                      type: array
                  required:
                  - name
                  type: object
                nullable: true
                type: array
              securityContext:
                description: Security settings of the whole pod.
                properties:
                  appArmorProfile:
                    description: The AppArmor profile that the pod may use.
                    properties:
                      localhostProfile:
                        description: The profile's name on the node, for the type
                          Localhost.
                        type: string
                      type:
                        description: RuntimeDefault, Localhost or Unconfined.
                        type: string
                    required:
                    - type
                    type: object
                type: object
              volumes:
                description: The volumes that the pod may have.
                items:
                  description: |-
                    Volume describes a volume that a pod may have. Types without a field here,
                    such as emptyDir and secret, are listed by name alone.
                  properties:
                    configMap:
                      description: A ConfigMap.
                      properties:
                        defaultMode:
                          description: The mode of the files. The default is 0644.
                          format: int32
                          type: integer
                        name:
                          description: 'Accepted and ignored: any ConfigMap matches.'
                          type: string
                      type: object
                    gcePersistentDisk:
                      description: A Compute Engine disk.
                      properties:
                        fsType:
                          description: The file system type.
                          type: string
                        partition:
                          description: The partition.
                          format: int32
                          type: integer
                        pdName:
                          description: 'Accepted and ignored: any disk matches.'
                          type: string
                        readOnly:
                          description: If true, the volume must be read-only.
                          type: boolean
                      type: object
                    hostPath:
                      description: A directory or file of the node.
                      properties:
                        path:
                          description: The exact path on the node.
                          type: string
                      required:
                      - path
                      type: object
                    name:
                      description: The volume's name.
                      type: string
                    nfs:
                      description: An NFS export.
                      properties:
                        path:
                          description: The exact exported path.
                          type: string
                        readOnly:
                          description: If true, the volume must be read-only.
                          type: boolean
                      required:
                      - path
                      type: object
                    persistentVolumeClaim:
                      description: A PersistentVolumeClaim.
                      properties:
                        readOnly:
                          description: If true, the volume must be read-only.
                          type: boolean
                      type: object
                  required:
                  - name
                  type: object
                nullable: true
                type: array
            type: object
          metadata:
            type: object
          minGKEVersion:
            description: The oldest cluster version on which the allowlist applies,
              such as 1.32.0-gke.1000000.
            type: string
        required:
        - matchingCriteria
        type: object
    served: true
    storage: true
    subresources: {}
