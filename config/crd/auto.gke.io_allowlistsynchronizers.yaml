---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: allowlistsynchronizers.auto.gke.io
spec:
  group: auto.gke.io
  names:
    kind: AllowlistSynchronizer
    listKind: AllowlistSynchronizerList
    plural: allowlistsynchronizers
    singular: allowlistsynchronizer
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.installed
      name: Installed
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.lastSyncAttempt
      name: Last Sync
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          AllowlistSynchronizer installs the WorkloadAllowlist files at some paths of a
          bucket, keeps them current, and reports on each file.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Which files to install. Without it nothing is installed.
            properties:
              allowlistPaths:
                description: |-
                  The files to install. Each entry is an object name such as
                  "vendor/agent/v1.yaml", or "dir/*" for every .yaml, .yml and .json file at
                  any depth below dir. "*" is the whole bucket. Case matters. Removing an
                  entry uninstalls its allowlists. At most 256 entries.
                items:
                  maxLength: 1024
                  minLength: 1
                  type: string
                  x-kubernetes-validations:
                  - message: leave out gs:// and the bucket, as in dir/file.yaml;
                      the bucket goes in spec.bucketName
                    rule: '!self.startsWith(''gs://'')'
                  - message: leave out s3:// and the bucket, as in dir/file.yaml;
                      the bucket goes in spec.bucketName
                    rule: '!self.startsWith(''s3://'')'
                  - message: leave out the leading /, as in dir/file.yaml
                    rule: '!self.startsWith(''/'')'
                  - message: a path cannot end in /; write dir/* for everything below
                      dir
                    rule: '!self.endsWith(''/'')'
                  - message: a path cannot hold a .. segment; write it from the top
                      of the bucket
                    rule: '!(''/'' + self + ''/'').contains(''/../'')'
                  - message: remove the spaces at the ends of the path
                    rule: self == self.trim()
                  - message: '* must be the whole last segment, as in dir/*'
                    rule: self.matches('^([^*]*|([^*]*/)?[*])$')
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              bucketName:
                description: |-
                  The bucket to read, without gs:// or s3://. The default is the manager's --bucket.
                  The manager's --allowed-sources must cover it, and say which store it is in.
                maxLength: 222
                type: string
                x-kubernetes-validations:
                - message: write the bare bucket name in lower case, without gs://,
                    s3:// or a path
                  rule: self.matches('^([a-z0-9][a-z0-9._-]*)?$')
              projectNumber:
                description: |-
                  If set, the number of the Google Cloud project that must own the bucket.
                  Nothing is read from a bucket of another project. The check needs the
                  permission storage.buckets.get. For a bucket in S3 it is an error.
                format: int64
                minimum: 0
                type: integer
            type: object
          status:
            default: {}
            description: The result of the latest sync.
            properties:
              conditions:
                description: |-
                  Ready comes first. It is True only when every path matched a file and every
                  file is Installed. Stalled is added for a source that is not allowed or a
                  missed progress deadline, and Suspended while the synchronizer is suspended.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      default: ""
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              index:
                description: |-
                  The signed index that is in force for the bucket. Absent unless the manager has
                  --trusted-keys, and has accepted one since it started.
                properties:
                  files:
                    description: How many files it lists.
                    format: int64
                    type: integer
                  issuedAt:
                    description: When its statement was made.
                    format: date-time
                    type: string
                  revision:
                    description: The revision of its object in the bucket.
                    type: string
                  signedBy:
                    description: 'The key that signed it: the SHA-256 of the public
                      key in DER form, in hex.'
                    type: string
                required:
                - files
                - issuedAt
                - revision
                - signedBy
                type: object
              installed:
                description: How many of the files are in the cluster, Installed or
                  Stale, as in "3/4".
                type: string
              lastHandledSyncRequest:
                description: The last value of the annotation allowlistsync.io/sync-requested-at
                  that was acted on.
                type: string
              lastSyncAttempt:
                description: When the bucket was last checked, successfully or not.
                format: date-time
                type: string
              managedAllowlistStatus:
                description: One entry per file, sorted by filePath.
                items:
                  description: ManagedAllowlistStatus reports on one file.
                  properties:
                    allowlists:
                      description: The names of the WorkloadAllowlists that this file
                        installed.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    expires:
                      description: |-
                        When the first of those allowlists stops admitting pods, by its annotation
                        allowlistsync.io/expires. It stays installed after that.
                      format: date-time
                      type: string
                    filePath:
                      description: The object's name in the bucket, or the path itself
                        if it gave no file.
                      type: string
                    generation:
                      description: The same as a number, for a file in Cloud Storage.
                      format: int64
                      type: integer
                    lastError:
                      description: Why the file is not Installed.
                      type: string
                    lastSuccessfulSync:
                      description: When the file was last found to be installed and
                        current.
                      format: date-time
                      type: string
                    phase:
                      description: |-
                        Installed: in the cluster and current. Stale: the last good version is in the
                        cluster, but the newer one is bad or not signed, or the bucket could not be checked.
                        Failed: not in the cluster, only partly there, or about to be removed.
                      type: string
                    revision:
                      description: 'The revision of the content that is installed:
                        an opaque string, which changes with the content.'
                      type: string
                  required:
                  - filePath
                  - phase
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                default: -1
                description: The metadata.generation that this status describes; -1
                  before the first sync.
                format: int64
                type: integer
              pendingRemovals:
                description: The allowlists that have been withdrawn and are still
                  in force, sorted by name.
                items:
                  description: PendingRemoval is an allowlist whose deletion waits
                    for a possible successor, or has failed.
                  properties:
                    deadline:
                      description: When it is deleted at the latest.
                      format: date-time
                      type: string
                    name:
                      description: The name of the WorkloadAllowlist.
                      type: string
                    reason:
                      description: Why it was withdrawn, and why it is still there.
                      type: string
                    revision:
                      description: |-
                        Set if the bucket or its index withdrew it: the revision of its file that is
                        installed. A restarted manager goes by it.
                      type: string
                  required:
                  - deadline
                  - name
                  - reason
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              progressDeadline:
                description: |-
                  When the synchronizer counts as Stalled, unless it is Ready by then. Absent
                  once the current spec has been Ready.
                format: date-time
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
