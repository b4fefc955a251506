AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Shiftdesk, a serverless MCP server with an AI employee, its wiki and its workflows.

Metadata:
  # The linter takes the empty default of RunnerSecurityGroups, unused without a VPC, for an id.
  cfn-lint: {config: {ignore_checks: [W1030]}}

Parameters:
  Streaming:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: >-
      false selects the buffered front, for sam local start-api and emulators.
      It has no subscriptions, and its waits end within 29 seconds.
  TenantIsolation:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: >-
      Gives each workspace's steps execution environments of their own. Turn it off only in a Region
      that lacks it; the stack then holds one workspace. It cannot be changed later.
  Model:
    Type: String
    Default: ""
    Description: >-
      The employee's model, such as bedrock:global.anthropic.claude-sonnet-5-5. Other providers
      read their keys from SSM (docs/employee.md). Empty leaves the employee off unless its workspace names one.
  PublicUrl:
    Type: String
    Default: ""
    AllowedPattern: ^[^"\\\s]*$
    Description: The base of links that people open, when a proxy stands in front. Empty is the output Url.
  AllowedOrigins:
    Type: String
    Default: ""
    AllowedPattern: ^[^"\\\n]*$
    Description: Comma-separated origins that a browser may call from, besides the endpoint's own.
  OidcIssuer:
    Type: String
    Default: ""
    AllowedPattern: ^(https://\S+)?$
    Description: >-
      An OpenID Connect provider that invited people may sign in with, such as https://accounts.google.com.
      Its client secret goes in SSM (docs/members.md).
  OidcClientId:
    Type: String
    Default: ""
    Description: The id of this deployment's client at OidcIssuer.
  OidcDomain:
    Type: String
    Default: ""
    Description: For Google only. If set, accounts from outside this Workspace domain are refused.
  RunnerMemory:
    Type: Number
    Default: 2048
    MinValue: 512
    MaxValue: 10240
    Description: Megabytes that the steps of one run share. Lambda gives one vCPU per 1,769.
  RunnerStorage:
    Type: Number
    Default: 4096
    MinValue: 512
    MaxValue: 10240
    Description: Megabytes of disk for the steps of one run.
  RunnerLayer1:
    Type: String
    Default: ""
    Description: The version ARN of a layer of your own for steps. docs/runner.md says how much fits.
  RunnerLayer2:
    Type: String
    Default: ""
    Description: A second such layer.
  RunnerPrograms:
    Type: String
    Default: ""
    Description: Comma-separated programs and Python modules in those layers, so that a preview does not warn of them.
  RunnerSubnets:
    Type: String
    Default: ""
    Description: >-
      Comma-separated private subnets for the runner. They need a NAT gateway, to reach the control
      function's URL and S3. The steps of every workspace can reach what these subnets can.
  RunnerSecurityGroups:
    Type: CommaDelimitedList
    Default: ""
    Description: Comma-separated security groups for the runner. Required with RunnerSubnets.
  Machines:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: >-
      Lets a run that needs hours, containers or more memory have a CodeBuild machine. They cost nothing
      while idle, and are never in RunnerSubnets.
  MachineImage:
    Type: String
    Default: aws/codebuild/standard:7.0
    Description: One of CodeBuild's own images for x86-64, with Python 3.13 among its runtimes.
  MaxMachines:
    Type: Number
    Default: 10
    MinValue: 1
    Description: Machines at once, over all workspaces. Past the account's own quota, CodeBuild queues them.
  SnapStart:
    Type: String
    Default: ""
    AllowedPattern: ^[a-z0-9,-]*$
    Description: >-
      Comma-separated functions that start from a snapshot, such as front,tools-call,console. Each is billed
      while idle. Set it only through make deploy, which gives them their aliases.
  LogDays:
    Type: Number
    Default: 30
    AllowedValues: [7, 14, 30, 90, 365]
    Description: How long the functions' logs are kept. Steps' logs are in the bucket.
  MaxLegs:
    Type: Number
    Default: 200
    MinValue: 1
    Description: >-
      Runners at once, over all workspaces. Keep it under half of the account's Lambda concurrency,
      or runners leave none for the functions that they report to.
  ReserveConcurrency:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: >-
      Sets concurrency aside for runs, so that a flood of requests cannot stall them: twice MaxLegs,
      and 52 more. A new account's quota is too small for it.
  RequestRate:
    Type: Number
    Default: 200
    MinValue: 1
    Description: Requests a second that the gateway lets through on each route, with or without a key.
  RequestBurst:
    Type: Number
    Default: 400
    MinValue: 1
    Description: Requests that the gateway lets through at once on each route.
  AlarmEmail:
    Type: String
    Default: ""
    AllowedPattern: ^([^@\s]+@[^@\s]+)?$
    Description: Where alarms are sent, once its owner has confirmed the subscription.
  Edge:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: >-
      Puts CloudFront in front, so that a client can sign in given only the URL. Turning it off and on
      again changes its address.
  DomainName:
    Type: String
    Default: ""
    AllowedPattern: ^[a-z0-9.-]*$
    Description: A name of your own for the endpoint, such as desk.example.com.
  CertificateArn:
    Type: String
    Default: ""
    Description: An ACM certificate for DomainName, in this Region.
  EdgeCertificateArn:
    Type: String
    Default: ""
    AllowedPattern: ^(arn:[a-z-]+:acm:us-east-1:.+)?$
    Description: An ACM certificate for DomainName, in us-east-1. Without it, a stack with a domain has no edge.
  HostedZoneId:
    Type: String
    Default: ""
    Description: The Route 53 zone of DomainName. If empty, point the name at the DomainTarget output yourself.
  Paused:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: true lets no function start, for a restore or in an emergency.
  WebAdapterVersion:
    Type: Number
    Default: 30
    Description: The version of AWS's Lambda Web Adapter layer, which lets the front stream. 30 is release 1.1.0.

Rules:
  IssuerHasClient:
    RuleCondition: !Not [!Equals [!Ref OidcIssuer, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref OidcClientId, ""]]
        AssertDescription: OidcIssuer needs OidcClientId.
  DomainHasCertificate:
    RuleCondition: !Not [!Equals [!Ref DomainName, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref CertificateArn, ""]]
        AssertDescription: DomainName needs CertificateArn.

Conditions:
  HasLayer1: !Not [!Equals [!Ref RunnerLayer1, ""]]
  HasLayer2: !Not [!Equals [!Ref RunnerLayer2, ""]]
  InVpc: !Not [!Equals [!Ref RunnerSubnets, ""]]
  HasMachines: !Equals [!Ref Machines, "true"]
  MachineForTimeout: !And [!Condition HasMachines, !Not [!Condition InVpc]]
  Streams: !Equals [!Ref Streaming, "true"]
  Isolates: !Equals [!Ref TenantIsolation, "true"]
  Reserves: !Equals [!Ref ReserveConcurrency, "true"]
  IsPaused: !Equals [!Ref Paused, "true"]
  Emails: !Not [!Equals [!Ref AlarmEmail, ""]]
  HasPublicUrl: !Not [!Equals [!Ref PublicUrl, ""]]
  HasDomain: !Not [!Equals [!Ref DomainName, ""]]
  HasEdge: !And
    - !Equals [!Ref Edge, "true"]
    - !Or [!Not [!Condition HasDomain], !Not [!Equals [!Ref EdgeCertificateArn, ""]]]
  HasEdgeDomain: !And [!Condition HasEdge, !Condition HasDomain]
  HasZone: !And [!Condition HasDomain, !Not [!Equals [!Ref HostedZoneId, ""]]]

Globals:
  Function:
    Runtime: python3.13
    Architectures: [x86_64]
    CodeUri: functions/
    MemorySize: 1024
    Timeout: 28
    Layers: [!Ref CoreLayer]
    LoggingConfig: {LogGroup: !Ref Logs}
    ReservedConcurrentExecutions: !If [IsPaused, 0, !Ref AWS::NoValue]
    Environment:
      # Steps can read the runner's copy of these: names and switches only, never a secret.
      Variables:
        SHIFTDESK_STACK: !Ref AWS::StackName
        SHIFTDESK_AWS_DOMAIN: !Ref AWS::URLSuffix
        SHIFTDESK_TABLE: !Ref Table
        # The output RunPartitions repeats this.
        SHIFTDESK_RUN_PARTITIONS: "16"
        SHIFTDESK_BUCKET: !Ref Bucket
        SHIFTDESK_RUNS_QUEUE: !Ref RunsQueue
        SHIFTDESK_TURNS_QUEUE: !Ref TurnsQueue
        SHIFTDESK_ALERTS_QUEUE: !Ref AlertsQueue
        SHIFTDESK_STREAMING: !Ref Streaming
        SHIFTDESK_TENANT_ISOLATION: !Ref TenantIsolation
        SHIFTDESK_MODEL: !Ref Model
        SHIFTDESK_RUNNER_PROGRAMS: !Ref RunnerPrograms
        SHIFTDESK_RUNNER_MEMORY: !Ref RunnerMemory
        SHIFTDESK_MAX_LEGS: !Ref MaxLegs
        SHIFTDESK_MAX_MACHINES: !Ref MaxMachines
        SHIFTDESK_MACHINE_IMAGE: !Ref MachineImage
        SHIFTDESK_MACHINE_FOR_TIMEOUT: !If [MachineForTimeout, "true", "false"]
        SHIFTDESK_MACHINE_PROJECT: !If [HasMachines, !Sub "${AWS::StackName}-machine", ""]
        SHIFTDESK_PUBLIC_URL: !Ref PublicUrl
        SHIFTDESK_ALLOWED_ORIGINS: !Ref AllowedOrigins
        SHIFTDESK_SNAP_START: !Ref SnapStart
        # Nothing reads it. A changed variable retires warm instances, whose caches a restore makes wrong.
        STACK_PAUSED: !Ref Paused

Resources:
  # Data. Local mode and the tests create the table, the bucket and the queues from these definitions.

  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: due, AttributeType: S}
        - {AttributeName: due_at, AttributeType: "N"}
        - {AttributeName: list, AttributeType: S}
        - {AttributeName: list_at, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      GlobalSecondaryIndexes:
        - IndexName: due
          KeySchema:
            - {AttributeName: due, KeyType: HASH}
            - {AttributeName: due_at, KeyType: RANGE}
          Projection: {ProjectionType: INCLUDE, NonKeyAttributes: [summary]}
        - IndexName: list
          KeySchema:
            - {AttributeName: list, KeyType: HASH}
            - {AttributeName: list_at, KeyType: RANGE}
          Projection: {ProjectionType: INCLUDE, NonKeyAttributes: [summary]}
      TimeToLiveSpecification: {AttributeName: ttl, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}

  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      # A row from any moment of the table's 35 days must still find the objects that it names.
      VersioningConfiguration: {Status: Enabled}
      LifecycleConfiguration:
        Rules:
          - {Id: tmp, Status: Enabled, Prefix: tmp/, ExpirationInDays: 2, NoncurrentVersionExpiration: {NoncurrentDays: 1}}
          - {Id: versions, Status: Enabled, NoncurrentVersionExpiration: {NoncurrentDays: 36}, ExpiredObjectDeleteMarker: true}
      CorsConfiguration:
        # Any origin may try: the presigned form is what admits an upload.
        CorsRules:
          - {AllowedMethods: [POST], AllowedOrigins: ["*"], AllowedHeaders: ["*"], MaxAge: 3600}

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
            Condition:
              Bool: {aws:SecureTransport: "false"}

  RunsQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      VisibilityTimeout: 180
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetters.Arn, maxReceiveCount: 5}

  TurnsQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      VisibilityTimeout: 960
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetters.Arn, maxReceiveCount: 5}

  AlertsQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      VisibilityTimeout: 180
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetters.Arn, maxReceiveCount: 5}

  DeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  # Code. layers/Makefile says what each layer holds. Every function has CoreLayer.

  CoreLayer:
    Type: AWS::Serverless::LayerVersion
    Properties: {ContentUri: shared/, CompatibleRuntimes: [python3.13], RetentionPolicy: Delete}
    Metadata: {BuildMethod: makefile, ContextPath: layers, WorkingDirectory: .}

  WorkflowLayer:
    Type: AWS::Serverless::LayerVersion
    Properties: {ContentUri: layers/, CompatibleRuntimes: [python3.13], RetentionPolicy: Delete}
    Metadata: {BuildMethod: makefile, ContextPath: layers, WorkingDirectory: .}

  ToolsLayer:
    Type: AWS::Serverless::LayerVersion
    Properties: {ContentUri: layers/, CompatibleRuntimes: [python3.13], RetentionPolicy: Delete}
    Metadata: {BuildMethod: makefile, ContextPath: layers, WorkingDirectory: .}

  # It is attached to no function. A runner downloads it when a workflow has packages to install.
  InstallersLayer:
    Type: AWS::Serverless::LayerVersion
    Properties: {ContentUri: layers/, CompatibleRuntimes: [python3.13], RetentionPolicy: Delete}
    Metadata: {BuildMethod: makefile, ContextPath: layers, WorkingDirectory: .}

  # It is attached to no function either. A runner downloads it when the employee first works on a document.
  DocumentsLayer:
    Type: AWS::Serverless::LayerVersion
    Properties: {ContentUri: layers/, CompatibleRuntimes: [python3.13], RetentionPolicy: Delete}
    Metadata: {BuildMethod: makefile, ContextPath: layers, WorkingDirectory: .}

  AgentLayer:
    Type: AWS::Serverless::LayerVersion
    Properties: {ContentUri: layers/, CompatibleRuntimes: [python3.13], RetentionPolicy: Delete}
    Metadata: {BuildMethod: makefile, ContextPath: layers, WorkingDirectory: .}

  ApiLayer:
    Type: AWS::Serverless::LayerVersion
    Properties: {ContentUri: layers/, CompatibleRuntimes: [python3.13], RetentionPolicy: Delete}
    Metadata: {BuildMethod: makefile, ContextPath: layers, WorkingDirectory: .}

  A2aLayer:
    Type: AWS::Serverless::LayerVersion
    Properties: {ContentUri: layers/, CompatibleRuntimes: [python3.13], RetentionPolicy: Delete}
    Metadata: {BuildMethod: makefile, ContextPath: layers, WorkingDirectory: .}

  ConnectorLayer:
    Type: AWS::Serverless::LayerVersion
    Properties: {ContentUri: layers/, CompatibleRuntimes: [python3.13], RetentionPolicy: Delete}
    Metadata: {BuildMethod: makefile, ContextPath: layers, WorkingDirectory: .}

  CipherLayer:
    Type: AWS::Serverless::LayerVersion
    Properties: {ContentUri: layers/, CompatibleRuntimes: [python3.13], RetentionPolicy: Delete}
    Metadata: {BuildMethod: makefile, ContextPath: layers, WorkingDirectory: .}

  SignInLayer:
    Type: AWS::Serverless::LayerVersion
    Properties: {ContentUri: layers/, CompatibleRuntimes: [python3.13], RetentionPolicy: Delete}
    Metadata: {BuildMethod: makefile, ContextPath: layers, WorkingDirectory: .}

  WebLayer:
    Type: AWS::Serverless::LayerVersion
    Properties: {ContentUri: layers/, CompatibleRuntimes: [python3.13], RetentionPolicy: Delete}
    Metadata: {BuildMethod: makefile, ContextPath: layers, WorkingDirectory: .}

  Logs:
    Type: AWS::Logs::LogGroup
    Properties: {RetentionInDays: !Ref LogDays}

  # Permissions. Each function's role is made of the few of these that it needs. A row's partition key
  # and an object's key both begin with their kind. IAM lets a role have ten managed policies, of which SAM adds
  # one or two, so a new grant goes into one of these, or into the statements of the one function that needs it.

  Admit:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:UpdateItem]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys: ["key#*", "member#*", "mcp#*"]
          - Effect: Allow
            Action: [dynamodb:PutItem]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys: ["audit#*"]

  OpenSession:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:PutItem]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys: ["mcp#*"]

  CloseSession:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:DeleteItem]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys: ["mcp#*"]

  Watch:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:BatchGetItem]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys: ["run#*", "queue#*", "session#*", "mcp#*"]

  # Runs, and the workflows that they are runs of.
  ReadRuns:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Query]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys: ["run#*", "queue#*", "runlist#*", "worker#*"]
          - Effect: Allow
            Action: [dynamodb:GetItem]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys: ["workspace#*"]
          # This holds whether IAM takes the index's own partition key for the leading one, or its rows'.
          - Effect: Allow
            Action: [dynamodb:Query]
            Resource: !Sub ${Table.Arn}/index/list
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys: ["runlist#*", "run#*"]
          - Effect: Allow
            Action: [s3:GetObject]
            Resource: [!Sub "${Bucket.Arn}/runs/*", !Sub "${Bucket.Arn}/workflows/*"]
          # Without this, S3 reports a missing object as access denied.
          - {Effect: Allow, Action: s3:ListBucket, Resource: !GetAtt Bucket.Arn}

  ReadWiki:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:GetObject]
            Resource: [!Sub "${Bucket.Arn}/wiki/*"]

  # Reading and changing workflows and the wiki.
  Author:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:UpdateItem]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys: ["workspace#*", "schedule#*"]
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
            Resource: [!Sub "${Bucket.Arn}/workflows/*", !Sub "${Bucket.Arn}/wiki/*"]

  ChangeRuns:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem, dynamodb:Query]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys: ["run#*", "queue#*", "line#*", "legs#*", "runlist#*", "history#*"]
          - Effect: Allow
            Action: [dynamodb:BatchGetItem]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys: ["legs#*"]
          - Effect: Allow
            Action: [dynamodb:UpdateItem]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys: ["workspace#*"]
          - Effect: Allow
            Action: [dynamodb:PutItem]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys: ["audit#*", "alert#*"]
          - Effect: Allow
            Action: [dynamodb:GetItem]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys: ["alert#*"]
          - Effect: Allow
            Action: [s3:PutObject, s3:DeleteObject]
            Resource: [!Sub "${Bucket.Arn}/runs/*"]
          - {Effect: Allow, Action: sqs:SendMessage, Resource: [!GetAtt RunsQueue.Arn, !GetAtt AlertsQueue.Arn]}

  ReadSessions:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:Query]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys: ["session#*"]
          - Effect: Allow
            Action: [s3:GetObject]
            Resource: [!Sub "${Bucket.Arn}/sessions/*"]

  # Reading sessions, and sending, taking and cancelling their turns.
  Converse:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:UpdateItem]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys: ["session#*", "sessions#*", "turns#*"]
          # A continued session moves up in the directory.
          - Effect: Allow
            Action: [dynamodb:DeleteItem]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys: ["sessions#*"]
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:UpdateItem]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys: ["workspace#*", "command#*"]
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject]
            Resource: [!Sub "${Bucket.Arn}/sessions/*"]
          # A run may be waiting for the turn.
          - {Effect: Allow, Action: sqs:SendMessage, Resource: [!GetAtt TurnsQueue.Arn, !GetAtt RunsQueue.Arn]}
          # The public URL, for the links in a reply.
          - Effect: Allow
            Action: ssm:GetParameters
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/address/*

  # Beginning a session, and reading how its turn stands. It cannot read the directory of sessions.
  BeginTurns:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:UpdateItem]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys: ["session#*"]
          - Effect: Allow
            Action: [dynamodb:PutItem]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys: ["sessions#*"]
          - Effect: Allow
            Action: [dynamodb:UpdateItem]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys: ["turns#*"]
          - {Effect: Allow, Action: [s3:GetObject, s3:PutObject], Resource: !Sub "${Bucket.Arn}/sessions/*"}
          - {Effect: Allow, Action: sqs:SendMessage, Resource: !GetAtt TurnsQueue.Arn}

  ReadFiles:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:GetItem]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys: ["files#*"]
          # A link to a file that shares its object with others needs a copy of that file alone.
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject]
            Resource: [!Sub "${Bucket.Arn}/files/*"]
          - {Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Bucket.Arn}/handouts/*"}

  ReceiveFiles:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys: ["files#*", "upload#*"]
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject]
            Resource: [!Sub "${Bucket.Arn}/files/*", !Sub "${Bucket.Arn}/tmp/*"]
          # A link is signed with the role's own rights, and these faces link a reply's files.
          - {Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Bucket.Arn}/handouts/*"}
          - {Effect: Allow, Action: s3:ListBucket, Resource: !GetAtt Bucket.Arn}

  # The endpoint.

  Api:
    Type: AWS::Serverless::Api
    Properties:
      Name: !Ref AWS::StackName
      StageName: live
      MethodSettings:
        - {HttpMethod: "*", ResourcePath: "/*", ThrottlingRateLimit: !Ref RequestRate, ThrottlingBurstLimit: !Ref RequestBurst}
      GatewayResponses:
        THROTTLED:
          StatusCode: 429
          ResponseParameters: {Headers: {Retry-After: "'1'"}}
      # An edge-optimized API cuts a stream that is idle for 30 seconds.
      EndpointConfiguration: {Type: REGIONAL}
      OpenApiVersion: 3.0.1
      # A change of the Streaming parameter alone must reach the stage too.
      AlwaysDeploy: true
      MergeDefinitions: true
      # Every body arrives in base64, so a webhook's signature is checked against the very bytes sent.
      BinaryMediaTypes: ["*~1*"]
      # The front's routes are written out because an Api event cannot make its transfer mode conditional.
      # The SAM CLI expands the YAML aliases before CloudFormation sees them.
      DefinitionBody:
        openapi: 3.0.1
        info: {title: !Ref AWS::StackName, version: "1"}
        paths:
          /mcp:
            post: &front
              responses: {}
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                responseTransferMode: !If [Streams, STREAM, BUFFERED]
                timeoutInMillis: !If [Streams, 900000, 29000]
                uri: !If
                  - Streams
                  - !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2021-11-15/functions/${Front.Arn}/response-streaming-invocations
                  - !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${Front.Arn}/invocations
            get: *front
            delete: *front
            options: *front
          /api/v1/workspaces/{workspaceId}/mcp: {post: *front, get: *front, delete: *front, options: *front}
          /healthz: {get: *front}
          /api/v1/openapi: {get: *front, options: *front}
          /api/v1/workspaces/{workspaceId}/{route+}: {post: *front, get: *front, options: *front}
          /upload/{route+}: {post: *front, get: *front}
          /console: {get: *front}
          /console/{route+}: {post: *front, get: *front}
          /.well-known/{route+}: {get: *front, options: *front}
          /authorize: {get: *front}
          /register: {post: *front, options: *front}
          /token: {post: *front, options: *front}
          /revoke: {post: *front, options: *front}
          # To a path or verb with no route the gateway answers 403, and calls a Bearer key a bad signature.
          /: {x-amazon-apigateway-any-method: *front}
          /{route+}: {x-amazon-apigateway-any-method: *front}

  # The edge serves the gateway's stage at the root, where OAuth clients look, and gives them the challenge whose
  # header the gateway renames.
  Distribution:
    Type: AWS::CloudFront::Distribution
    Condition: HasEdge
    Properties:
      DistributionConfig:
        Enabled: true
        Comment: !Ref AWS::StackName
        HttpVersion: http2
        Aliases: !If [HasDomain, [!Ref DomainName], !Ref AWS::NoValue]
        ViewerCertificate: !If
          - HasDomain
          - {AcmCertificateArn: !Ref EdgeCertificateArn, SslSupportMethod: sni-only, MinimumProtocolVersion: TLSv1.2_2021}
          - {CloudFrontDefaultCertificate: true}
        Origins:
          - Id: gateway
            DomainName: !Sub ${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}
            OriginPath: /live
            CustomOriginConfig:
              OriginProtocolPolicy: https-only
              OriginSSLProtocols: [TLSv1.2]
              # This limits silence, not a reply's length. The front speaks every 10 seconds while it waits.
              OriginReadTimeout: 60
              OriginKeepaliveTimeout: 60
        DefaultCacheBehavior:
          TargetOriginId: gateway
          ViewerProtocolPolicy: https-only
          AllowedMethods: [GET, HEAD, OPTIONS, PUT, PATCH, POST, DELETE]
          Compress: false
          # AWS's policies CachingDisabled and AllViewerExceptHostHeader.
          CachePolicyId: 4135ea2d-6df8-44a3-9df3-4b5a84be39ad
          OriginRequestPolicyId: b689b0a8-53d0-40ab-baf2-68738e2966ac
          ResponseHeadersPolicyId: !Ref EdgeHeaders
          FunctionAssociations:
            - {EventType: viewer-request, FunctionARN: !GetAtt EdgeFunction.FunctionARN}
        # By default one caller's error would be everyone's for 10 seconds.
        CustomErrorResponses:
          - {ErrorCode: 404, ErrorCachingMinTTL: 0}
          - {ErrorCode: 500, ErrorCachingMinTTL: 0}
          - {ErrorCode: 502, ErrorCachingMinTTL: 0}
          - {ErrorCode: 503, ErrorCachingMinTTL: 0}
          - {ErrorCode: 504, ErrorCachingMinTTL: 0}

  # The challenge for a refused token. No function runs on an error's way back, so every reply gets it.
  EdgeHeaders:
    Type: AWS::CloudFront::ResponseHeadersPolicy
    Condition: HasEdge
    Properties:
      ResponseHeadersPolicyConfig:
        # CloudFront's names are the whole account's, not one Region's.
        Name: !Sub ${AWS::StackName}-${AWS::Region}
        CustomHeadersConfig:
          Items:
            - {Header: WWW-Authenticate, Value: Bearer realm="shiftdesk", Override: false}

  # It never sees a body. Its runtime is ES 5.1 with some later syntax. A test holds its lists to the code's.
  EdgeFunction:
    Type: AWS::CloudFront::Function
    Condition: HasEdge
    Properties:
      Name: !Sub ${AWS::StackName}-${AWS::Region}
      AutoPublish: true
      FunctionConfig: {Comment: Challenges strangers and routes MCP by its headers, Runtime: cloudfront-js-2.0}
      FunctionCode: !Sub
        - |
          var NAMED = "${Named}";
          var ORIGINS = "${AllowedOrigins}";
          var MARK = "${Mark}";
          var DIRECT_METHODS = [
            "initialize", "ping", "server/discover", "tools/list", "tools/call", "resources/list",
            "resources/templates/list", "resources/read", "resources/subscribe", "resources/unsubscribe",
            "prompts/list", "prompts/get", "completion/complete", "tasks/get", "tasks/update", "tasks/cancel"
          ];
          var WAITING_TOOLS = ["dagu_execute", "chat_with_employee", "cli_listen"];
          var MCP = /^((?:\/api\/v1\/workspaces\/[A-Za-z0-9_-]+)?\/mcp)(\/.*)?$/;

          function handler(event) {
            var request = event.request, headers = request.headers, path = MCP.exec(request.uri);
            // The gateway gets its own Host, and the check of Origin needs the viewer's.
            headers["x-shiftdesk-edge"] = {value: one(headers, "host") || "unknown"};
            // The console counts guesses by address. Anyone can send the gateway this header, but not the mark.
            headers["x-shiftdesk-viewer"] = {value: MARK + " " + event.viewer.ip};
            if (!path || request.method === "OPTIONS") return request;
            if (!headers.authorization) return challenge(event, path[1]) || request;
            if (request.method === "POST" && (path[2] || "/") === "/" && needsNoFront(headers)) {
              request.uri = path[1] + "/" + one(headers, "mcp-method");
            }
            return request;
          }

          // Only the front waits, turns an answer into events, and sends a large one uncompressed.
          function needsNoFront(headers) {
            var method = one(headers, "mcp-method"), tool = one(headers, "mcp-name");
            if (DIRECT_METHODS.indexOf(method) < 0) return false;
            if (method === "tools/call" && (!/^\w+$/.test(tool) || WAITING_TOOLS.indexOf(tool) >= 0)) return false;
            return lists(one(headers, "accept"), "application/json") && lists(one(headers, "accept-encoding"), "gzip");
          }

          // An Origin that is not allowed gets no challenge, and the server refuses it.
          function challenge(event, endpoint) {
            var origin = one(event.request.headers, "origin"), own = "https://" + one(event.request.headers, "host");
            if (origin && !lists(ORIGINS + "," + own, origin.toLowerCase())) return null;
            var base = NAMED.replace(/\/+$/, "") || "https://" + event.context.distributionDomainName;
            var metadata = base + "/.well-known/oauth-protected-resource" + endpoint;
            var name = one(event.request.querystring, "workspace");
            if (endpoint === "/mcp" && /^[A-Za-z0-9_-]{1,64}$/.test(name) && name !== "default") {
              metadata += "?workspace=" + name;
            }
            var headers = {
              "www-authenticate": {value: 'Bearer realm="shiftdesk", resource_metadata="' + metadata + '"'},
              "content-type": {value: "application/json"},
              "cache-control": {value: "no-store"}
            };
            if (origin) {
              headers["access-control-allow-origin"] = {value: origin};
              headers["access-control-expose-headers"] = {value: "WWW-Authenticate"};
              headers.vary = {value: "Origin"};
            }
            var error = {code: -32000, message: "Sign in, or send your key in the header 'Authorization: Bearer KEY'."};
            var body = {encoding: "text", data: JSON.stringify({jsonrpc: "2.0", error: error})};
            return {statusCode: 401, statusDescription: "Unauthorized", headers: headers, body: body};
          }

          // A repeated header counts as absent, which leaves its request to the front.
          function one(headers, name) {
            return headers[name] && !headers[name].multiValue ? headers[name].value : "";
          }

          function lists(text, wanted) {
            return text.toLowerCase().split(",").some(function (each) {
              return each.trim().replace(/\/+$/, "") === wanted;
            });
          }
        - Named: !If [HasPublicUrl, !Ref PublicUrl, !If [HasDomain, !Sub "https://${DomainName}", ""]]
          Mark: !Ref AWS::StackId

  # The public URL, unless PublicUrl gives one. A function that named the edge or the gateway would be a cycle,
  # so it reads this by name, through aws/address.py.
  Address:
    Type: AWS::SSM::Parameter
    Properties:
      Name: !Sub /${AWS::StackName}/address/url
      Type: String
      Value: &url !If
        - HasDomain
        - !Sub https://${DomainName}
        - !If
          - HasEdge
          - !Sub https://${Distribution.DomainName}
          - !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/live

  Domain:
    Type: AWS::ApiGateway::DomainName
    Condition: HasDomain
    Properties:
      DomainName: !Ref DomainName
      RegionalCertificateArn: !Ref CertificateArn
      EndpointConfiguration: {Types: [REGIONAL]}
      SecurityPolicy: TLS_1_2

  # At the root: the gateway takes the stage off the path that the front routes by, but not a base path.
  DomainMapping:
    Type: AWS::ApiGateway::BasePathMapping
    Condition: HasDomain
    Properties: {DomainName: !Ref Domain, RestApiId: !Ref Api, Stage: !Ref Api.Stage}

  DomainRecord:
    Type: AWS::Route53::RecordSet
    Condition: HasZone
    Properties:
      HostedZoneId: !Ref HostedZoneId
      Name: !Ref DomainName
      Type: A
      AliasTarget: !If
        - HasEdgeDomain
        # Every distribution is in this zone.
        - {DNSName: !GetAtt Distribution.DomainName, HostedZoneId: Z2FDTNDATAQYW2}
        - {DNSName: !GetAtt Domain.RegionalDomainName, HostedZoneId: !GetAtt Domain.RegionalHostedZoneId}

  Front:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-front
      Handler: !If [Streams, front.sh, front.handler]
      # An open stream is billed by its memory for as long as it lasts.
      MemorySize: 256
      Timeout: !If [Streams, 900, 29]
      Layers:
        - !Ref WebLayer
        - !If
          - Streams
          - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:753240598075:layer:LambdaAdapterLayerX86:${WebAdapterVersion}
          - !Ref AWS::NoValue
      Environment:
        Variables:
          AWS_LAMBDA_EXEC_WRAPPER: !If [Streams, /opt/bootstrap, !Ref AWS::NoValue]
          AWS_LWA_INVOKE_MODE: response_stream
          AWS_LWA_PORT: "8080"
          AWS_LWA_READINESS_CHECK_PATH: /healthz
      Policies:
        - !Ref Watch
        - Statement:
            - Effect: Allow
              Action: [dynamodb:GetItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["workspace#*"]
            - Effect: Allow
              Action: [dynamodb:UpdateItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["streams#*"]
            - Effect: Allow
              Action: lambda:InvokeFunction
              Resource: [
                !GetAtt Initialize.Arn, !GetAtt Ping.Arn, !GetAtt ServerDiscover.Arn,
                !GetAtt ToolsList.Arn, !GetAtt ToolsCall.Arn, !GetAtt ResourcesList.Arn,
                !GetAtt ResourcesTemplatesList.Arn, !GetAtt ResourcesRead.Arn,
                !GetAtt ResourcesSubscribe.Arn, !GetAtt ResourcesUnsubscribe.Arn,
                !GetAtt SubscriptionsListen.Arn, !GetAtt PromptsList.Arn, !GetAtt PromptsGet.Arn,
                !GetAtt CompletionComplete.Arn, !GetAtt SessionStream.Arn, !GetAtt SessionDelete.Arn,
                !GetAtt TasksGet.Arn, !GetAtt TasksUpdate.Arn, !GetAtt TasksCancel.Arn, !GetAtt Other.Arn,
                !GetAtt Rest.Arn, !GetAtt A2ARpc.Arn, !GetAtt Console.Arn, !GetAtt Oauth.Arn
              ]

  FrontPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref Front
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*

  # One function per JSON-RPC method. The front invokes it, and it has a buffered route of its own.

  Initialize:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-initialize
      Handler: initialize.handler
      Policies: [!Ref Admit, !Ref OpenSession]
      Events:
        Default: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: /mcp/initialize}}
        Workspace: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: "/api/v1/workspaces/{workspaceId}/mcp/initialize"}}

  Ping:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-ping
      Handler: ping.handler
      Policies: [!Ref Admit]
      Events:
        Default: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: /mcp/ping}}
        Workspace: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: "/api/v1/workspaces/{workspaceId}/mcp/ping"}}

  ServerDiscover:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-server-discover
      Handler: server_discover.handler
      Policies: [!Ref Admit]
      Events:
        Default: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: /mcp/server/discover}}
        Workspace: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: "/api/v1/workspaces/{workspaceId}/mcp/server/discover"}}

  ToolsList:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-tools-list
      Handler: tools_list.handler
      Policies: [!Ref Admit]
      Events:
        Default: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: /mcp/tools/list}}
        Workspace: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: "/api/v1/workspaces/{workspaceId}/mcp/tools/list"}}

  ToolsCall:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-tools-call
      Handler: tools_call.handler
      Environment:
        Variables: {SHIFTDESK_CONTROL_URL: !GetAtt ControlUrl.FunctionUrl}
      Layers: [!Ref WorkflowLayer]
      Policies:
        - !Ref Admit
        - !Ref ReadRuns
        - !Ref Author
        - !Ref ChangeRuns
        - !Ref Converse
        - !Ref ReadFiles
        - Statement:
            # A new run's first leg. Whoever may store a run can have the dispatcher start the same one.
            - {Effect: Allow, Action: lambda:InvokeFunction, Resource: !GetAtt Runner.Arn}
            # Which triggers a rename or a deletion concerns.
            - Effect: Allow
              Action: [dynamodb:Query]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["trigger#*"]
            # A folder that is too large for a request.
            - {Effect: Allow, Action: [s3:GetObject, s3:PutObject], Resource: !Sub "${Bucket.Arn}/tmp/*"}
            # The secrets' names. The same action would give their values, were decrypting not denied.
            - Effect: Allow
              Action: ssm:GetParametersByPath
              Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/*
            - Effect: Deny
              Action: kms:Decrypt
              Resource: !Sub arn:${AWS::Partition}:kms:${AWS::Region}:${AWS::AccountId}:key/*
              Condition:
                StringLike:
                  kms:ViaService: ssm.*
            - Effect: Deny
              Action: ssm:*
              Resource:
                - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/model*
                - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/sealing*
      Events:
        Default: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: /mcp/tools/call}}
        Workspace: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: "/api/v1/workspaces/{workspaceId}/mcp/tools/call"}}

  ResourcesList:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-resources-list
      Handler: resources_list.handler
      Policies: [!Ref Admit]
      Events:
        Default: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: /mcp/resources/list}}
        Workspace: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: "/api/v1/workspaces/{workspaceId}/mcp/resources/list"}}

  ResourcesTemplatesList:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-resources-templates-list
      Handler: resources_templates_list.handler
      Policies: [!Ref Admit]
      Events:
        Default: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: /mcp/resources/templates/list}}
        Workspace: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: "/api/v1/workspaces/{workspaceId}/mcp/resources/templates/list"}}

  ResourcesRead:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-resources-read
      Handler: resources_read.handler
      Layers: [!Ref WorkflowLayer]
      Policies: [!Ref Admit, !Ref ReadRuns, !Ref ReadWiki, !Ref ReadSessions]
      Events:
        Default: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: /mcp/resources/read}}
        Workspace: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: "/api/v1/workspaces/{workspaceId}/mcp/resources/read"}}

  ResourcesSubscribe:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-resources-subscribe
      Handler: resources_subscribe.handler
      Policies: [!Ref Admit, !Ref Watch, !Ref ReadRuns]
      Events:
        Default: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: /mcp/resources/subscribe}}
        Workspace: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: "/api/v1/workspaces/{workspaceId}/mcp/resources/subscribe"}}

  ResourcesUnsubscribe:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-resources-unsubscribe
      Handler: resources_unsubscribe.handler
      Policies: [!Ref Admit]
      Events:
        Default: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: /mcp/resources/unsubscribe}}
        Workspace: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: "/api/v1/workspaces/{workspaceId}/mcp/resources/unsubscribe"}}

  SubscriptionsListen:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-subscriptions-listen
      Handler: subscriptions_listen.handler
      Policies: [!Ref Admit, !Ref Watch, !Ref ReadRuns, !Ref ReadSessions, !Ref ReadFiles]
      Events:
        Default: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: /mcp/subscriptions/listen}}
        Workspace: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: "/api/v1/workspaces/{workspaceId}/mcp/subscriptions/listen"}}

  PromptsList:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-prompts-list
      Handler: prompts_list.handler
      Policies: [!Ref Admit]
      Events:
        Default: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: /mcp/prompts/list}}
        Workspace: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: "/api/v1/workspaces/{workspaceId}/mcp/prompts/list"}}

  PromptsGet:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-prompts-get
      Handler: prompts_get.handler
      Policies: [!Ref Admit]
      Events:
        Default: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: /mcp/prompts/get}}
        Workspace: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: "/api/v1/workspaces/{workspaceId}/mcp/prompts/get"}}

  CompletionComplete:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-completion-complete
      Handler: completion_complete.handler
      Policies: [!Ref Admit, !Ref ReadRuns, !Ref ReadWiki]
      Events:
        Default: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: /mcp/completion/complete}}
        Workspace: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: "/api/v1/workspaces/{workspaceId}/mcp/completion/complete"}}

  TasksGet:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-tasks-get
      Handler: tasks_get.handler
      Policies: [!Ref Admit, !Ref ReadSessions, !Ref ReadFiles]
      Events:
        Default: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: /mcp/tasks/get}}
        Workspace: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: "/api/v1/workspaces/{workspaceId}/mcp/tasks/get"}}

  TasksUpdate:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-tasks-update
      Handler: tasks_update.handler
      Policies: [!Ref Admit, !Ref Converse]
      Events:
        Default: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: /mcp/tasks/update}}
        Workspace: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: "/api/v1/workspaces/{workspaceId}/mcp/tasks/update"}}

  TasksCancel:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-tasks-cancel
      Handler: tasks_cancel.handler
      Policies: [!Ref Admit, !Ref Converse, !Ref ChangeRuns]
      Events:
        Default: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: /mcp/tasks/cancel}}
        Workspace: {Type: Api, Properties: {RestApiId: !Ref Api, Method: post, Path: "/api/v1/workspaces/{workspaceId}/mcp/tasks/cancel"}}

  # GET, DELETE, and whatever is no known method. Only the front invokes these.

  SessionStream:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-session-stream
      Handler: session_stream.handler
      Policies: [!Ref Admit, !Ref Watch]

  SessionDelete:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-session-delete
      Handler: session_delete.handler
      Policies: [!Ref Admit, !Ref CloseSession]

  Other:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-other
      Handler: other.handler
      Policies: [!Ref Admit]

  # REST and A2A. The front invokes these too, and does their waiting.

  Rest:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-rest
      Handler: rest.handler
      # A worker learns it here as it joins.
      Environment:
        Variables: {SHIFTDESK_CONTROL_URL: !GetAtt ControlUrl.FunctionUrl}
      Layers: [!Ref WorkflowLayer, !Ref ApiLayer]
      Policies:
        - !Ref Admit
        - !Ref Converse
        - !Ref ReceiveFiles
        - !Ref ReadRuns
        - !Ref ChangeRuns
        - Statement:
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:UpdateItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["trigger#*"]
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:PutItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["delivery#*"]
            # The triggers' signing secrets, and none of the workspaces' own.
            - Effect: Allow
              Action: ssm:GetParameters
              Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/triggers/*

  # A module named a2a would hide the SDK.
  A2ARpc:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-a2a-rpc
      Handler: a2a_rpc.handler
      Layers: [!Ref WorkflowLayer, !Ref ApiLayer, !Ref A2aLayer]
      # ChangeRuns, to cancel a command that is still in line for a runner.
      Policies: [!Ref Admit, !Ref Converse, !Ref ReceiveFiles, !Ref ChangeRuns]

  Oauth:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-oauth
      Handler: oauth.handler
      Layers: [!Ref ApiLayer, !Ref SignInLayer]
      Policies:
        - !Ref Admit
        - Statement:
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:PutItem, dynamodb:UpdateItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["oauth#*"]
            - Effect: Allow
              Action: [dynamodb:BatchGetItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["member#*", "consent#*"]
            - Effect: Allow
              Action: [dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:Query]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["consent#*"]
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:DeleteItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["console#*"]
            - Effect: Allow
              Action: ssm:GetParameters
              Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/address/url

  Console:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-console
      Handler: console.handler
      Layers: [!Ref WorkflowLayer, !Ref ApiLayer, !Ref SignInLayer]
      Environment:
        Variables:
          SHIFTDESK_OIDC_ISSUER: !Ref OidcIssuer
          SHIFTDESK_OIDC_CLIENT_ID: !Ref OidcClientId
          SHIFTDESK_OIDC_DOMAIN: !Ref OidcDomain
          # It ends in a random id, which no client and no step is shown.
          SHIFTDESK_EDGE_MARK: !Ref AWS::StackId
      Policies:
        - !Ref Admit
        - !Ref ReadRuns
        - !Ref ReadWiki
        - !Ref ReadFiles
        - !Ref ChangeRuns
        - !Ref Converse
        - !Ref ReceiveFiles
        - Statement:
            # Connections. It stores their credentials, and leaves every call to the connector.
            - {Effect: Allow, Action: lambda:InvokeFunction, Resource: !GetAtt Connector.Arn}
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Query, dynamodb:DeleteItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["remote#*"]
            - {Effect: Allow, Action: [s3:GetObject, s3:PutObject], Resource: !Sub "${Bucket.Arn}/connections/*"}
            - {Effect: Allow, Action: [s3:GetObject, s3:DeleteObject], Resource: !Sub "${Bucket.Arn}/listings/*"}
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:DeleteItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["console#*", "member#*", "invite#*", "login#*"]
            - Effect: Allow
              Action: [dynamodb:UpdateItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["console#*", "login#*", "guesses#*"]
            - Effect: Allow
              Action: [dynamodb:BatchGetItem, dynamodb:DeleteItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["member#*", "consent#*"]
            - Effect: Allow
              Action: [dynamodb:PutItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["key#*", "keys#*", "trigger#*", "alert#*", "cleanup#*"]
            - Effect: Allow
              Action: [dynamodb:BatchGetItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["key#*", "workspace#*", "alert#*"]
            - Effect: Allow
              Action: [dynamodb:Query]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["keys#*", "member#*", "invite#*", "login#*", "consent#*", "trigger#*", "audit#*", "usage#*", "cleanup#*", "state#*"]
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:DeleteItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["trigger#*"]
            - Effect: Allow
              Action: [dynamodb:Query]
              Resource: !Sub ${Table.Arn}/index/list
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["alert#*"]
            # Scheduled tasks.
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:DeleteItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["task#*"]
            # Suspending a workflow, and changing the time zone.
            - Effect: Allow
              Action: [dynamodb:Query, dynamodb:UpdateItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["schedule#*"]
            - {Effect: Allow, Action: [s3:PutObject, s3:DeleteObject], Resource: !Sub "${Bucket.Arn}/workflows/*"}
            # Editing the wiki. A commit deletes the parts of the index that it supersedes, and never a text.
            - {Effect: Allow, Action: s3:PutObject, Resource: !Sub "${Bucket.Arn}/wiki/*"}
            - {Effect: Allow, Action: s3:DeleteObject, Resource: !Sub "${Bucket.Arn}/wiki/*/index/*"}
            # A log that is downloaded is first joined into one object.
            - {Effect: Allow, Action: [s3:GetObject, s3:PutObject], Resource: !Sub "${Bucket.Arn}/tmp/*"}
            - Effect: Allow
              Action: [ssm:GetParametersByPath, ssm:PutParameter, ssm:DeleteParameters]
              Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/*
            - Effect: Allow
              Action: ssm:GetParameters
              Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/webhooks/*
            - Effect: Allow
              Action: ssm:GetParameters
              Resource:
                - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/address/url
                - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/oidc/client-secret
            - Effect: Deny
              Action: [ssm:PutParameter, ssm:DeleteParameters]
              Resource:
                - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/address/*
                - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/oidc/*
            # Listing a path would give its values too, so it may decrypt only what it fetches by name.
            - Effect: Deny
              Action: kms:Decrypt
              Resource: !Sub arn:${AWS::Partition}:kms:${AWS::Region}:${AWS::AccountId}:key/*
              Condition:
                StringLike:
                  kms:ViaService: ssm.*
                StringNotLike:
                  kms:EncryptionContext:PARAMETER_ARN:
                    - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/webhooks/*
                    - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/oidc/client-secret
            # The providers' keys are the operator's, and the sealing key is control's.
            - Effect: Deny
              Action: ssm:*
              Resource:
                - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/model*
                - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/sealing*

  # Runs. A long run passes through dispatcher, runner and control many times, which Lambda would stop as a
  # runaway loop. The engine bounds steps and nesting itself.

  Dispatcher:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-dispatcher
      Handler: dispatcher.handler
      ReservedConcurrentExecutions: !If [IsPaused, 0, !If [Reserves, 50, !Ref AWS::NoValue]]
      Timeout: 30
      RecursiveLoop: Allow
      Layers: [!Ref WorkflowLayer]
      Environment:
        Variables: {SHIFTDESK_CONTROL_URL: !GetAtt ControlUrl.FunctionUrl}
      Policies:
        - !Ref ReadRuns
        - !Ref ChangeRuns
        # It deletes the old versions, and the `state.*` values, that an owner asks it to.
        - !Ref Author
        # It begins scheduled tasks, tells runs of the turns that they wait for, and cancels those that they have dropped.
        - !Ref BeginTurns
        - Statement:
            - {Effect: Allow, Action: lambda:InvokeFunction, Resource: !GetAtt Runner.Arn}
            # StartBuild can replace the buildspec, and BatchGetBuilds shows tokens, so no other role has these.
            - Effect: Allow
              Action: [codebuild:StartBuild, codebuild:StopBuild, codebuild:BatchGetBuilds]
              Resource: !Sub arn:${AWS::Partition}:codebuild:${AWS::Region}:${AWS::AccountId}:project/${AWS::StackName}-machine
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:Query, dynamodb:DeleteItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["state#*"]
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:UpdateItem, dynamodb:DeleteItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["schedule#*"]
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:UpdateItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["files#*", "usage#*", "cleanup#*"]
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:PutItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["task#*"]
            # Cancelling a turn ends its command.
            - Effect: Allow
              Action: [dynamodb:UpdateItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["command#*"]
            # The present rights of a scheduled task's person or key, and whether a silent worker's key was revoked.
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:BatchGetItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["key#*", "member#*"]
            - Effect: Allow
              Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
              Resource: [!Sub "${Bucket.Arn}/files/*"]
            - Effect: Allow
              Action: [dynamodb:Query, dynamodb:UpdateItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["packages#*"]
            - Effect: Allow
              Action: s3:DeleteObject
              Resource: [!Sub "${Bucket.Arn}/tmp/*", !Sub "${Bucket.Arn}/packages/*", !Sub "${Bucket.Arn}/handouts/*"]
      Events:
        Runs:
          Type: SQS
          Properties:
            Queue: !GetAtt RunsQueue.Arn
            Enabled: !If [IsPaused, false, true]
            BatchSize: 5
            FunctionResponseTypes: [ReportBatchItemFailures]
            # It must not exceed the reservation: a throttled delivery counts towards the dead-letter queue.
            ScalingConfig: !If [IsPaused, !Ref AWS::NoValue, !If [Reserves, {MaximumConcurrency: 50}, !Ref AWS::NoValue]]

  Control:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-control
      Handler: control.handler
      ReservedConcurrentExecutions: !If [IsPaused, 0, !If [Reserves, !Ref MaxLegs, !Ref AWS::NoValue]]
      RecursiveLoop: Allow
      Layers: [!Ref WorkflowLayer, !Ref CipherLayer]
      # A runner has no AWS rights to sign with. Its leg's token is what admits it, and a worker's key its polls.
      FunctionUrlConfig: {AuthType: NONE}
      Environment:
        Variables:
          SHIFTDESK_INSTALLERS_LAYER: !Ref InstallersLayer
          SHIFTDESK_DOCUMENTS_LAYER: !Ref DocumentsLayer
          SHIFTDESK_RUNNER_LAYERS: !Join
            - ","
            - [!Ref CoreLayer, !Ref WorkflowLayer, !Ref ToolsLayer, !Ref RunnerLayer1, !Ref RunnerLayer2]
      Policies:
        - !Ref BeginTurns
        - !Ref ReadRuns
        - !Ref ChangeRuns
        - Statement:
            # A step's call of a connection's tool.
            - {Effect: Allow, Action: lambda:InvokeFunction, Resource: !GetAtt Connector.Arn}
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:UpdateItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["call#*"]
            # A machine fetches the runner's own layers, by the addresses that Lambda presigns.
            - Effect: Allow
              Action: lambda:GetLayerVersion
              Resource:
                - !Ref CoreLayer
                - !Ref WorkflowLayer
                - !Ref ToolsLayer
                - !If [HasLayer1, !Ref RunnerLayer1, !Ref AWS::NoValue]
                - !If [HasLayer2, !Ref RunnerLayer2, !Ref AWS::NoValue]
            # The `wiki.*` actions. A commit deletes the parts of the index that it supersedes.
            - Effect: Allow
              Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
              Resource: [!Sub "${Bucket.Arn}/wiki/*"]
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:UpdateItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["files#*", "command#*", "completion#*"]
            - Effect: Allow
              Action: [s3:GetObject, s3:PutObject]
              Resource: [!Sub "${Bucket.Arn}/files/*", !Sub "${Bucket.Arn}/tmp/*"]
            - {Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Bucket.Arn}/handouts/*"}
            - Effect: Allow
              Action: ssm:GetParameters
              Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/*
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["packages#*"]
            - {Effect: Allow, Action: [s3:GetObject, s3:PutObject], Resource: !Sub "${Bucket.Arn}/packages/*"}
            - {Effect: Allow, Action: lambda:GetLayerVersion, Resource: [!Ref InstallersLayer, !Ref DocumentsLayer]}
            # The key that seals the secrets that a run has had. Control makes it when it is first needed.
            - Effect: Allow
              Action: ssm:PutParameter
              Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/sealing/*
            # Only the workspaces' own secrets go to runners.
            - Effect: Deny
              Action: ssm:GetParameters
              Resource:
                - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/connections/*
                - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/model/*
                - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/oidc/*
                - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/triggers/*
                - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/webhooks/*
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:UpdateItem, dynamodb:DeleteItem, dynamodb:Query]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["state#*"]
            - Effect: Allow
              Action: [dynamodb:UpdateItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["chain#*"]
            # Workers' keys, the rights of a run's starters, and what workers say of themselves.
            - Effect: Allow
              Action: [dynamodb:GetItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["key#*", "member#*"]
            - Effect: Allow
              Action: [dynamodb:PutItem, dynamodb:DeleteItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["worker#*"]

  Runner:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-runner
      Handler: runner.handler
      ReservedConcurrentExecutions: !If [IsPaused, 0, !If [Reserves, !Ref MaxLegs, !Ref AWS::NoValue]]
      Role: !GetAtt RunnerRole.Arn
      MemorySize: !Ref RunnerMemory
      EphemeralStorage: {Size: !Ref RunnerStorage}
      Timeout: 900
      RecursiveLoop: Allow
      TenancyConfig: !If [Isolates, {TenantIsolationMode: PER_TENANT}, !Ref AWS::NoValue]
      Layers:
        - !Ref WorkflowLayer
        - !Ref ToolsLayer
        - !If [HasLayer1, !Ref RunnerLayer1, !Ref AWS::NoValue]
        - !If [HasLayer2, !Ref RunnerLayer2, !Ref AWS::NoValue]
      VpcConfig: !If
        - InVpc
        - {SubnetIds: !Split [",", !Ref RunnerSubnets], SecurityGroupIds: !Ref RunnerSecurityGroups}
        - !Ref AWS::NoValue
      # A late or second start finds its leg taken. Recovery is the tick's work.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}

  # Steps can read this role's credentials, so it may do nothing, not even write logs. The explicit denial
  # also overrides any resource policy that trusts the whole account.
  RunnerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}
      Policies:
        - PolicyName: nothing
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # Lambda decrypts a function's variables with its role as it starts the function.
              - !If
                - InVpc
                - Effect: Deny
                  NotAction: [kms:Decrypt, ec2:*NetworkInterface, ec2:DescribeNetworkInterfaces, ec2:DescribeSubnets, ec2:*PrivateIpAddresses]
                  Resource: "*"
                - {Effect: Deny, NotAction: kms:Decrypt, Resource: "*"}
              # In a VPC, Lambda makes network interfaces with this role.
              - !If
                - InVpc
                - Effect: Allow
                  Action:
                    - ec2:CreateNetworkInterface
                    - ec2:DeleteNetworkInterface
                    - ec2:DescribeNetworkInterfaces
                    - ec2:DescribeSubnets
                    - ec2:AssignPrivateIpAddresses
                    - ec2:UnassignPrivateIpAddresses
                  Resource: "*"
                - !Ref AWS::NoValue
              # Only a call with the function's own credentials carries this key, so steps cannot do the same.
              - !If
                - InVpc
                - Effect: Deny
                  Action: ec2:*
                  Resource: "*"
                  Condition: {ArnLike: {lambda:SourceFunctionArn: "arn:*:lambda:*:*:function:*"}}
                - !Ref AWS::NoValue

  # A machine is one build of this project. The dispatcher gives it control's URL and its leg's token.
  Machine:
    Type: AWS::CodeBuild::Project
    Condition: HasMachines
    Properties:
      Name: !Sub ${AWS::StackName}-machine
      ServiceRole: !GetAtt MachineRole.Arn
      Artifacts: {Type: NO_ARTIFACTS}
      # A cache would carry files from one workspace to the next.
      Cache: {Type: NO_CACHE}
      LogsConfig: {CloudWatchLogs: {Status: DISABLED}, S3Logs: {Status: DISABLED}}
      Environment:
        Type: LINUX_CONTAINER
        ComputeType: BUILD_GENERAL1_SMALL
        Image: !Ref MachineImage
        PrivilegedMode: true
      Source:
        Type: NO_SOURCE
        BuildSpec: |
          version: 0.2
          phases:
            install:
              runtime-versions:
                python: 3.13
            build:
              commands:
                - |
                  python3 - <<'END'
                  import base64, hashlib, json, os, subprocess, sys, tempfile, time, urllib.request

                  def fetch(request):
                      for pause in (1, 2, 4, 8, 16, 0):
                          try:
                              with urllib.request.urlopen(request, timeout=30) as reply:
                                  return reply.read()
                          except OSError as error:
                              status = getattr(error, "code", 500)
                              if not pause or (status < 500 and status != 429):
                                  raise
                              time.sleep(pause)

                  def call(operation, **arguments):
                      body = json.dumps({"operation": operation, "runner": "", "arguments": arguments}).encode()
                      headers = {"Authorization": "Bearer " + os.environ["SHIFTDESK_TOKEN"], "Content-Type": "application/json"}
                      return json.loads(fetch(urllib.request.Request(os.environ["SHIFTDESK_CONTROL"], body, headers)))

                  def run(*command, **variables):
                      done = subprocess.run(command, env=os.environ | variables, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE)
                      if done.returncode:
                          raise RuntimeError(done.stderr.decode(errors="replace").strip().rpartition("\n")[2])

                  doing = "asking for the runner's code"
                  try:
                      for layer in call("code"):
                          doing = "fetching the runner's code"
                          data = fetch(layer["url"])
                          if base64.b64encode(hashlib.sha256(data).digest()).decode() != layer["sha256"]:
                              raise ValueError("it does not match its digest")
                          with tempfile.NamedTemporaryFile() as archive:
                              archive.write(data)
                              archive.flush()
                              run("unzip", "-oq", archive.name, "-d", "/opt")
                      doing, data = "starting the runner", None
                      run(sys.executable, "-P", "-m", "shiftdesk.runner.machine", PYTHONPATH="/opt/python")
                  except Exception as error:
                      # A build has no log, so this is how its run learns of the cause.
                      call("fail_start", error=f"{doing} failed: {error}")
                      raise
                  END

  # As with the runner's, steps can read this role's credentials.
  MachineRole:
    Type: AWS::IAM::Role
    Condition: HasMachines
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: codebuild.amazonaws.com}}
      Policies:
        - PolicyName: nothing
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Deny, Action: "*", Resource: "*"}

  Agent:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-agent
      Handler: agent.handler
      Timeout: 900
      # A long turn hands over to itself through its queue. It ends after 50 model calls.
      RecursiveLoop: Allow
      Layers: [!Ref WorkflowLayer, !Ref AgentLayer]
      Environment:
        Variables: {SHIFTDESK_CONTROL_URL: !GetAtt ControlUrl.FunctionUrl}
      Policies:
        - !Ref Converse
        - !Ref ReadRuns
        - !Ref Author
        - !Ref ChangeRuns
        - Statement:
            # It reads the connections and their tools. It can change neither, nor read a credential.
            - {Effect: Allow, Action: lambda:InvokeFunction, Resource: !GetAtt Connector.Arn}
            - Effect: Allow
              Action: [dynamodb:GetItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["remote#*"]
            - Effect: Allow
              Action: s3:GetObject
              Resource: [!Sub "${Bucket.Arn}/connections/*", !Sub "${Bucket.Arn}/listings/*"]
            # The present role of whoever spoke or approved.
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:BatchGetItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["member#*"]
            # Scheduled tasks, and whether the key that one is for was revoked.
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:DeleteItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["task#*"]
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:BatchGetItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["key#*"]
            # Its files and its commands.
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["files#*", "command#*", "upload#*", "completion#*"]
            - Effect: Allow
              Action: [dynamodb:UpdateItem, dynamodb:BatchGetItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["legs#*"]
            - Effect: Allow
              Action: [dynamodb:Query, dynamodb:DeleteItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["line#*"]
            - Effect: Allow
              Action: [s3:GetObject, s3:PutObject]
              Resource: [!Sub "${Bucket.Arn}/files/*", !Sub "${Bucket.Arn}/tmp/*"]
            - {Effect: Allow, Action: [s3:GetObject, s3:PutObject], Resource: !Sub "${Bucket.Arn}/handouts/*"}
            - {Effect: Allow, Action: sqs:SendMessage, Resource: !GetAtt RunsQueue.Arn}
            - {Effect: Allow, Action: lambda:InvokeFunction, Resource: !GetAtt Runner.Arn}
            - Effect: Allow
              Action: [bedrock:InvokeModel, bedrock:InvokeModelWithResponseStream]
              # An inference profile passes a request on to its model in any Region.
              Resource:
                - !Sub arn:${AWS::Partition}:bedrock:*::foundation-model/*
                - !Sub arn:${AWS::Partition}:bedrock:*:${AWS::AccountId}:*inference-profile/*
            # The secrets' names. This action returns no value, and IAM cannot narrow it to a path.
            - {Effect: Allow, Action: ssm:DescribeParameters, Resource: "*"}
            # The providers' keys, and none of the workspaces' secrets.
            - Effect: Allow
              Action: ssm:GetParameters
              Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/model/*
      Events:
        Turns:
          Type: SQS
          Properties:
            Queue: !GetAtt TurnsQueue.Arn
            Enabled: !If [IsPaused, false, true]
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]

  # It calls the servers that owners have connected, so it has their credentials and little else. It cannot
  # change a connection or a tool's rule.
  Connector:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-connector
      Handler: connector.handler
      Timeout: 60
      RecursiveLoop: Allow
      Layers: [!Ref ConnectorLayer]
      # A step's call is started without waiting. It is never made again, nor after the step has given up.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}
      Policies:
        - Statement:
            - Effect: Allow
              Action: [dynamodb:GetItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["workspace#*"]
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["remote#*", "call#*"]
            - {Effect: Allow, Action: s3:PutObject, Resource: !Sub "${Bucket.Arn}/tmp/*/calls/*"}
            - {Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Bucket.Arn}/connections/*"}
            - {Effect: Allow, Action: [s3:PutObject, s3:DeleteObject], Resource: !Sub "${Bucket.Arn}/listings/*"}
            - Effect: Allow
              Action: ssm:GetParameters
              Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/connections/*

  # It calls an address which a tenant chose, so it may do little else.
  Alerts:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-alerts
      Handler: alerts.handler
      MemorySize: 256
      Policies:
        - Statement:
            - Effect: Allow
              Action: [dynamodb:UpdateItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["alert#*"]
            - Effect: Allow
              Action: ssm:GetParameters
              Resource:
                - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/webhooks/*
                - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/address/*
            - {Effect: Allow, Action: sqs:SendMessage, Resource: !GetAtt AlertsQueue.Arn}
      Events:
        Alerts:
          Type: SQS
          Properties:
            Queue: !GetAtt AlertsQueue.Arn
            Enabled: !If [IsPaused, false, true]
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            # Slow receivers must not take the account's concurrency.
            ScalingConfig: !If [IsPaused, !Ref AWS::NoValue, {MaximumConcurrency: 20}]

  Tick:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-tick
      Handler: tick.handler
      ReservedConcurrentExecutions: !If [IsPaused, 0, !If [Reserves, 2, !Ref AWS::NoValue]]
      MemorySize: 512
      Timeout: 55
      Layers: [!Ref WorkflowLayer]
      Policies:
        - Statement:
            - {Effect: Allow, Action: dynamodb:Query, Resource: !Sub "${Table.Arn}/index/due"}
            - {Effect: Allow, Action: sqs:SendMessage, Resource: [!GetAtt RunsQueue.Arn, !GetAtt TurnsQueue.Arn, !GetAtt AlertsQueue.Arn]}
            # Failing a turn that the agent function never takes.
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["session#*", "turns#*", "workspace#*"]
            - Effect: Allow
              Action: [dynamodb:PutItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys: ["alert#*"]
            - {Effect: Allow, Action: s3:PutObject, Resource: !Sub "${Bucket.Arn}/sessions/*"}
      Events:
        Minute:
          Type: ScheduleV2
          Properties:
            # SAM's default name is the same in every stack.
            Name: !Sub ${AWS::StackName}-tick
            ScheduleExpression: cron(* * * * ? *)
            State: !If [IsPaused, DISABLED, ENABLED]
            # The next tick does whatever this one missed.
            RetryPolicy: {MaximumRetryAttempts: 0}
      # The schedule invokes asynchronously, so Lambda would keep a throttled tick for six hours.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}

  # Watching. docs/operating.md says what to do about each alarm.

  Alarms:
    Type: AWS::SNS::Topic

  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: Emails
    Properties: {TopicArn: !Ref Alarms, Protocol: email, Endpoint: !Ref AlarmEmail}

  # A fault inside a stream or a JSON-RPC reply has status 200, so only the log shows it.
  FaultCount:
    Type: AWS::Logs::MetricFilter
    Properties:
      LogGroupName: !Ref Logs
      FilterPattern: '{ ($.level = "ERROR") || ($.Faults[0] > 0) || ($.Unstored[0] > 0) }'
      MetricTransformations:
        - {MetricNamespace: !Sub "Shiftdesk/${AWS::StackName}", MetricName: LoggedFaults, MetricValue: "1"}

  FaultsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-faults
      AlarmDescription: A function logged an unexpected error, or could not reach its back end.
      Namespace: !Sub Shiftdesk/${AWS::StackName}
      MetricName: LoggedFaults
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]
      OKActions: [!Ref Alarms]

  # Logged where the call is made, so it counts even if the caller goes on without it.
  RefusalCount:
    Type: AWS::Logs::MetricFilter
    Properties:
      LogGroupName: !Ref Logs
      FilterPattern: '{ $.message = "aws call refused" }'
      MetricTransformations:
        - {MetricNamespace: !Sub "Shiftdesk/${AWS::StackName}", MetricName: RefusedAwsCalls, MetricValue: "1"}

  RefusalsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-aws-refusals
      AlarmDescription: AWS refused a call for a reason that no retry mends, such as a missing grant or table.
      Namespace: !Sub Shiftdesk/${AWS::StackName}
      MetricName: RefusedAwsCalls
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]
      OKActions: [!Ref Alarms]

  GatewayAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-5xx
      AlarmDescription: Callers are getting 5xx replies.
      Namespace: AWS/ApiGateway
      MetricName: 5XXError
      Dimensions: [{Name: ApiName, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 5
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]
      OKActions: [!Ref Alarms]

  RunnerAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-runner-crashes
      AlarmDescription: Runners are running out of memory or failing to start.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref Runner}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 3
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]
      OKActions: [!Ref Alarms]

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-dead-letters
      AlarmDescription: A message failed five times.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: ignore
      AlarmActions: [!Ref Alarms]
      OKActions: [!Ref Alarms]

  RunsQueueAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-oldest-run-message
      AlarmDescription: A message for the dispatcher is 20 minutes old. A delay accounts for 15 at most.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt RunsQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1200
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]
      OKActions: [!Ref Alarms]

  TurnsQueueAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-oldest-turn-message
      AlarmDescription: A message for the agent is 20 minutes old. A turn accounts for 15 at most.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt TurnsQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1200
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]
      OKActions: [!Ref Alarms]

  LambdaThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-lambda-throttles
      AlarmDescription: Lambda is refusing invocations in this Region, whose quota all functions share.
      Namespace: AWS/Lambda
      MetricName: Throttles
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 5
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]
      OKActions: [!Ref Alarms]

  TableThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-table-throttles
      AlarmDescription: DynamoDB is refusing writes.
      Namespace: AWS/DynamoDB
      MetricName: WriteThrottleEvents
      Dimensions: [{Name: TableName, Value: !Ref Table}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 10
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]
      OKActions: [!Ref Alarms]

  SilentTickAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-silent-tick
      AlarmDescription: The tick has not run for five minutes, so schedules and recovery have stopped.
      Namespace: AWS/Lambda
      MetricName: Invocations
      Dimensions: [{Name: FunctionName, Value: !Ref Tick}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref Alarms]
      OKActions: [!Ref Alarms]

  FailingTickAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-failing-tick
      AlarmDescription: Most ticks fail, so schedules and recovery are late.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref Tick}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 3
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]
      OKActions: [!Ref Alarms]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      # Dashboards are not regional.
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "alarm", "width": 24, "height": 3, "properties": {"alarms": [
            "${FaultsAlarm.Arn}", "${RefusalsAlarm.Arn}", "${GatewayAlarm.Arn}", "${RunnerAlarm.Arn}", "${DeadLettersAlarm.Arn}",
            "${RunsQueueAlarm.Arn}", "${TurnsQueueAlarm.Arn}", "${LambdaThrottlesAlarm.Arn}", "${TableThrottlesAlarm.Arn}",
            "${SilentTickAlarm.Arn}", "${FailingTickAlarm.Arn}"]}},
          {"type": "metric", "width": 8, "properties": {"title": "Requests", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["AWS/ApiGateway", "Count", "ApiName", "${AWS::StackName}"],
            ["AWS/ApiGateway", "4XXError", "ApiName", "${AWS::StackName}"],
            ["AWS/ApiGateway", "5XXError", "ApiName", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "properties": {"title": "Milliseconds by method, p99", "region": "${AWS::Region}", "stat": "p99", "metrics": [
            [{"expression": "SEARCH('{Shiftdesk,operation,service} service=\"${AWS::StackName}\" MetricName=\"LatencyMs\"', 'p99', 300)"}]]}},
          {"type": "metric", "width": 8, "properties": {"title": "Faults by method", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            [{"expression": "SEARCH('{Shiftdesk,operation,service} service=\"${AWS::StackName}\" MetricName=\"Faults\"', 'Sum', 300)"}]]}},
          {"type": "metric", "width": 8, "properties": {"title": "Instances at once", "region": "${AWS::Region}", "stat": "Maximum", "metrics": [
            ["AWS/Lambda", "ConcurrentExecutions", {"label": "whole Region"}],
            ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${Front}"],
            ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${Runner}"],
            ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${Agent}"]]}},
          {"type": "metric", "width": 8, "properties": {"title": "Oldest message, seconds", "region": "${AWS::Region}", "stat": "Maximum", "metrics": [
            ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${RunsQueue.QueueName}"],
            ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${TurnsQueue.QueueName}"],
            ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${AlertsQueue.QueueName}"]]}},
          {"type": "metric", "width": 8, "properties": {"title": "Table units", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["AWS/DynamoDB", "ConsumedReadCapacityUnits", "TableName", "${Table}"],
            ["AWS/DynamoDB", "ConsumedWriteCapacityUnits", "TableName", "${Table}"]]}},
          {"type": "log", "width": 24, "properties": {"title": "Latest faults", "region": "${AWS::Region}",
            "query": "SOURCE '${Logs}' | filter level = 'ERROR' or Faults.0 > 0 | fields @timestamp, message, error, cause, correlation_id | sort @timestamp desc | limit 50"}}
        ]}

Outputs:
  Url:
    Description: MCP is served at /mcp under this address, and the console at /console.
    Value: *url
  GatewayUrl:
    Description: The same server, reached without the edge or the domain.
    Value: !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/live
  Distribution:
    Condition: HasEdge
    Value: !Ref Distribution
  DomainTarget:
    Condition: HasDomain
    Description: What DomainName must point at.
    Value: !If [HasEdgeDomain, !GetAtt Distribution.DomainName, !GetAtt Domain.RegionalDomainName]
  AlarmTopic: {Value: !Ref Alarms}
  LogGroup: {Value: !Ref Logs}
  # The rest is for `shiftdesk --stack`.
  Table: {Value: !Ref Table}
  RunPartitions: {Value: "16"}
  Bucket: {Value: !Ref Bucket}
  RunsQueue: {Value: !Ref RunsQueue}
  TurnsQueue: {Value: !Ref TurnsQueue}
  AlertsQueue: {Value: !Ref AlertsQueue}
  TenantIsolation: {Value: !Ref TenantIsolation}
