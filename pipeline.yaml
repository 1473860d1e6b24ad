# PIPELINE DEFINITION
# Name: filmgate
# Description: Retrains a video classifier, and pushes it if held-out videos show it to be better.
# Inputs:
#    config: str
#    image: str [Default: 'filmgate:latest']
#    overrides: str [Default: '']
#    workdir: str
components:
  comp-condition-2:
    dag:
      tasks:
        evaluate:
          cachingOptions: {}
          componentRef:
            name: comp-evaluate
          dependentTasks:
          - preprocess
          - train
          inputs:
            artifacts:
              dataset:
                taskOutputArtifact:
                  outputArtifactKey: dataset
                  producerTask: preprocess
              snapshot:
                componentInputArtifact: pipelinechannel--snapshot-snapshot
              training:
                taskOutputArtifact:
                  outputArtifactKey: training
                  producerTask: train
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              pipelinechannel--image:
                componentInputParameter: pipelinechannel--image
              run:
                runtimeValue:
                  constant: '{{$.pipeline_job_uuid}}'
          retryPolicy:
            backoffDuration: 5s
            backoffFactor: 2.0
            backoffMaxDuration: 31536000s
            maxRetryCount: 2
          taskInfo:
            name: evaluate
        preprocess:
          cachingOptions: {}
          componentRef:
            name: comp-preprocess
          inputs:
            artifacts:
              snapshot:
                componentInputArtifact: pipelinechannel--snapshot-snapshot
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              config:
                componentInputParameter: pipelinechannel--config
              image:
                componentInputParameter: pipelinechannel--image
              overrides:
                componentInputParameter: pipelinechannel--overrides
              pipelinechannel--image:
                componentInputParameter: pipelinechannel--image
              run:
                runtimeValue:
                  constant: '{{$.pipeline_job_uuid}}'
          retryPolicy:
            backoffDuration: 5s
            backoffFactor: 2.0
            backoffMaxDuration: 31536000s
            maxRetryCount: 2
          taskInfo:
            name: preprocess
        push:
          cachingOptions: {}
          componentRef:
            name: comp-push
          dependentTasks:
          - evaluate
          inputs:
            artifacts:
              evaluation:
                taskOutputArtifact:
                  outputArtifactKey: evaluation
                  producerTask: evaluate
              snapshot:
                componentInputArtifact: pipelinechannel--snapshot-snapshot
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              pipelinechannel--image:
                componentInputParameter: pipelinechannel--image
              run:
                runtimeValue:
                  constant: '{{$.pipeline_job_uuid}}'
          retryPolicy:
            backoffDuration: 5s
            backoffFactor: 2.0
            backoffMaxDuration: 31536000s
            maxRetryCount: 2
          taskInfo:
            name: push
        train:
          cachingOptions: {}
          componentRef:
            name: comp-train
          dependentTasks:
          - preprocess
          inputs:
            artifacts:
              dataset:
                taskOutputArtifact:
                  outputArtifactKey: dataset
                  producerTask: preprocess
              snapshot:
                componentInputArtifact: pipelinechannel--snapshot-snapshot
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              pipelinechannel--image:
                componentInputParameter: pipelinechannel--image
              run:
                runtimeValue:
                  constant: '{{$.pipeline_job_uuid}}'
          retryPolicy:
            backoffDuration: 5s
            backoffFactor: 2.0
            backoffMaxDuration: 31536000s
            maxRetryCount: 2
          taskInfo:
            name: train
    inputDefinitions:
      artifacts:
        pipelinechannel--snapshot-snapshot:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        pipelinechannel--config:
          parameterType: STRING
        pipelinechannel--image:
          parameterType: STRING
        pipelinechannel--overrides:
          parameterType: STRING
        pipelinechannel--snapshot-Output:
          parameterType: STRING
  comp-condition-3:
    dag:
      tasks:
        evaluate-2:
          cachingOptions: {}
          componentRef:
            name: comp-evaluate-2
          dependentTasks:
          - extract
          - preprocess-2
          - train-2
          inputs:
            artifacts:
              dataset:
                taskOutputArtifact:
                  outputArtifactKey: dataset
                  producerTask: preprocess-2
              snapshot:
                taskOutputArtifact:
                  outputArtifactKey: extracted
                  producerTask: extract
              training:
                taskOutputArtifact:
                  outputArtifactKey: training
                  producerTask: train-2
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              pipelinechannel--image:
                componentInputParameter: pipelinechannel--image
              run:
                runtimeValue:
                  constant: '{{$.pipeline_job_uuid}}'
          retryPolicy:
            backoffDuration: 5s
            backoffFactor: 2.0
            backoffMaxDuration: 31536000s
            maxRetryCount: 2
          taskInfo:
            name: evaluate-2
        extract:
          cachingOptions: {}
          componentRef:
            name: comp-extract
          inputs:
            artifacts:
              snapshot:
                componentInputArtifact: pipelinechannel--snapshot-snapshot
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              config:
                componentInputParameter: pipelinechannel--config
              image:
                componentInputParameter: pipelinechannel--image
              overrides:
                componentInputParameter: pipelinechannel--overrides
              pipelinechannel--image:
                componentInputParameter: pipelinechannel--image
              run:
                runtimeValue:
                  constant: '{{$.pipeline_job_uuid}}'
          retryPolicy:
            backoffDuration: 5s
            backoffFactor: 2.0
            backoffMaxDuration: 31536000s
            maxRetryCount: 2
          taskInfo:
            name: extract
        preprocess-2:
          cachingOptions: {}
          componentRef:
            name: comp-preprocess-2
          dependentTasks:
          - extract
          inputs:
            artifacts:
              snapshot:
                taskOutputArtifact:
                  outputArtifactKey: extracted
                  producerTask: extract
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              config:
                componentInputParameter: pipelinechannel--config
              image:
                componentInputParameter: pipelinechannel--image
              overrides:
                componentInputParameter: pipelinechannel--overrides
              pipelinechannel--image:
                componentInputParameter: pipelinechannel--image
              run:
                runtimeValue:
                  constant: '{{$.pipeline_job_uuid}}'
          retryPolicy:
            backoffDuration: 5s
            backoffFactor: 2.0
            backoffMaxDuration: 31536000s
            maxRetryCount: 2
          taskInfo:
            name: preprocess-2
        push-2:
          cachingOptions: {}
          componentRef:
            name: comp-push-2
          dependentTasks:
          - evaluate-2
          - extract
          inputs:
            artifacts:
              evaluation:
                taskOutputArtifact:
                  outputArtifactKey: evaluation
                  producerTask: evaluate-2
              snapshot:
                taskOutputArtifact:
                  outputArtifactKey: extracted
                  producerTask: extract
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              pipelinechannel--image:
                componentInputParameter: pipelinechannel--image
              run:
                runtimeValue:
                  constant: '{{$.pipeline_job_uuid}}'
          retryPolicy:
            backoffDuration: 5s
            backoffFactor: 2.0
            backoffMaxDuration: 31536000s
            maxRetryCount: 2
          taskInfo:
            name: push-2
        train-2:
          cachingOptions: {}
          componentRef:
            name: comp-train-2
          dependentTasks:
          - extract
          - preprocess-2
          inputs:
            artifacts:
              dataset:
                taskOutputArtifact:
                  outputArtifactKey: dataset
                  producerTask: preprocess-2
              snapshot:
                taskOutputArtifact:
                  outputArtifactKey: extracted
                  producerTask: extract
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              pipelinechannel--image:
                componentInputParameter: pipelinechannel--image
              run:
                runtimeValue:
                  constant: '{{$.pipeline_job_uuid}}'
          retryPolicy:
            backoffDuration: 5s
            backoffFactor: 2.0
            backoffMaxDuration: 31536000s
            maxRetryCount: 2
          taskInfo:
            name: train-2
    inputDefinitions:
      artifacts:
        pipelinechannel--snapshot-snapshot:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        pipelinechannel--config:
          parameterType: STRING
        pipelinechannel--image:
          parameterType: STRING
        pipelinechannel--overrides:
          parameterType: STRING
        pipelinechannel--snapshot-Output:
          parameterType: STRING
  comp-evaluate:
    executorLabel: exec-evaluate
    inputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        snapshot:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        training:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        run:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        evaluation:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        metrics:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: 0.0.1
        report:
          artifactType:
            schemaTitle: system.HTML
            schemaVersion: 0.0.1
  comp-evaluate-2:
    executorLabel: exec-evaluate-2
    inputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        snapshot:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        training:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        run:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        evaluation:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        metrics:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: 0.0.1
        report:
          artifactType:
            schemaTitle: system.HTML
            schemaVersion: 0.0.1
  comp-exit-handler-1:
    dag:
      tasks:
        condition-2:
          componentRef:
            name: comp-condition-2
          dependentTasks:
          - snapshot
          inputs:
            artifacts:
              pipelinechannel--snapshot-snapshot:
                taskOutputArtifact:
                  outputArtifactKey: snapshot
                  producerTask: snapshot
            parameters:
              pipelinechannel--config:
                componentInputParameter: pipelinechannel--config
              pipelinechannel--image:
                componentInputParameter: pipelinechannel--image
              pipelinechannel--overrides:
                componentInputParameter: pipelinechannel--overrides
              pipelinechannel--snapshot-Output:
                taskOutputParameter:
                  outputParameterKey: Output
                  producerTask: snapshot
          taskInfo:
            name: features-changed
          triggerPolicy:
            condition: inputs.parameter_values['pipelinechannel--snapshot-Output']
              == 'changed'
        condition-3:
          componentRef:
            name: comp-condition-3
          dependentTasks:
          - snapshot
          inputs:
            artifacts:
              pipelinechannel--snapshot-snapshot:
                taskOutputArtifact:
                  outputArtifactKey: snapshot
                  producerTask: snapshot
            parameters:
              pipelinechannel--config:
                componentInputParameter: pipelinechannel--config
              pipelinechannel--image:
                componentInputParameter: pipelinechannel--image
              pipelinechannel--overrides:
                componentInputParameter: pipelinechannel--overrides
              pipelinechannel--snapshot-Output:
                taskOutputParameter:
                  outputParameterKey: Output
                  producerTask: snapshot
          taskInfo:
            name: video-files-changed
          triggerPolicy:
            condition: inputs.parameter_values['pipelinechannel--snapshot-Output']
              == 'changed videos'
        snapshot:
          cachingOptions: {}
          componentRef:
            name: comp-snapshot
          inputs:
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              config:
                componentInputParameter: pipelinechannel--config
              overrides:
                componentInputParameter: pipelinechannel--overrides
              pipelinechannel--image:
                componentInputParameter: pipelinechannel--image
              run:
                runtimeValue:
                  constant: '{{$.pipeline_job_uuid}}'
              workdir:
                componentInputParameter: pipelinechannel--workdir
          retryPolicy:
            backoffDuration: 5s
            backoffFactor: 2.0
            backoffMaxDuration: 31536000s
            maxRetryCount: 2
          taskInfo:
            name: snapshot
    inputDefinitions:
      parameters:
        pipelinechannel--config:
          parameterType: STRING
        pipelinechannel--image:
          parameterType: STRING
        pipelinechannel--overrides:
          parameterType: STRING
        pipelinechannel--workdir:
          parameterType: STRING
  comp-extract:
    executorLabel: exec-extract
    inputDefinitions:
      artifacts:
        snapshot:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        config:
          parameterType: STRING
        image:
          parameterType: STRING
        overrides:
          parameterType: STRING
        run:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        extracted:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
  comp-notify:
    executorLabel: exec-notify
    inputDefinitions:
      parameters:
        config:
          parameterType: STRING
        overrides:
          parameterType: STRING
        run:
          parameterType: STRING
        workdir:
          parameterType: STRING
  comp-preprocess:
    executorLabel: exec-preprocess
    inputDefinitions:
      artifacts:
        snapshot:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        config:
          parameterType: STRING
        image:
          parameterType: STRING
        overrides:
          parameterType: STRING
        run:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
  comp-preprocess-2:
    executorLabel: exec-preprocess-2
    inputDefinitions:
      artifacts:
        snapshot:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        config:
          parameterType: STRING
        image:
          parameterType: STRING
        overrides:
          parameterType: STRING
        run:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
  comp-push:
    executorLabel: exec-push
    inputDefinitions:
      artifacts:
        evaluation:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        snapshot:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        run:
          parameterType: STRING
    outputDefinitions:
      parameters:
        Output:
          parameterType: STRING
  comp-push-2:
    executorLabel: exec-push-2
    inputDefinitions:
      artifacts:
        evaluation:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        snapshot:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        run:
          parameterType: STRING
    outputDefinitions:
      parameters:
        Output:
          parameterType: STRING
  comp-snapshot:
    executorLabel: exec-snapshot
    inputDefinitions:
      parameters:
        config:
          parameterType: STRING
        overrides:
          parameterType: STRING
        run:
          parameterType: STRING
        workdir:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        snapshot:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        Output:
          parameterType: STRING
  comp-train:
    executorLabel: exec-train
    inputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        snapshot:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        run:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        training:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
  comp-train-2:
    executorLabel: exec-train-2
    inputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        snapshot:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        run:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        training:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
deploymentSpec:
  executors:
    exec-evaluate:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - evaluate
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef evaluate(\n    snapshot: Input[Artifact],\n    dataset: Input[Artifact],\n\
          \    training: Input[Artifact],\n    run: str,\n    evaluation: Output[Artifact],\n\
          \    metrics: Output[Metrics],\n    report: Output[HTML],\n) -> None:\n\
          \    \"\"\"Exports the candidate, scores it beside the champion, and runs\
          \ the gate.\"\"\"\n    from filmgate.components.evaluate.stage import step\n\
          \n    metrics.metadata.update(step(snapshot.path, dataset.path, training.path,\
          \ run, evaluation.path, report.path))\n\n"
        env:
        - name: PYTHONSAFEPATH
          value: '1'
        - name: KERAS_BACKEND
          value: tensorflow
        - name: FILMGATE_PLACEMENT
          value: '{"format":2,"cluster":{"retries":2,"start_minutes":30.0,"extract":{"gpus":0,"node_selector":{},"tolerations":[]},"preprocess":{"gpus":0,"node_selector":{},"tolerations":[]},"train":{"gpus":0,"node_selector":{},"tolerations":[]},"evaluate":{"gpus":0,"node_selector":{},"tolerations":[]}},"delegates":false,"target":"kubeflow"}'
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
    exec-evaluate-2:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - evaluate
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef evaluate(\n    snapshot: Input[Artifact],\n    dataset: Input[Artifact],\n\
          \    training: Input[Artifact],\n    run: str,\n    evaluation: Output[Artifact],\n\
          \    metrics: Output[Metrics],\n    report: Output[HTML],\n) -> None:\n\
          \    \"\"\"Exports the candidate, scores it beside the champion, and runs\
          \ the gate.\"\"\"\n    from filmgate.components.evaluate.stage import step\n\
          \n    metrics.metadata.update(step(snapshot.path, dataset.path, training.path,\
          \ run, evaluation.path, report.path))\n\n"
        env:
        - name: PYTHONSAFEPATH
          value: '1'
        - name: KERAS_BACKEND
          value: tensorflow
        - name: FILMGATE_PLACEMENT
          value: '{"format":2,"cluster":{"retries":2,"start_minutes":30.0,"extract":{"gpus":0,"node_selector":{},"tolerations":[]},"preprocess":{"gpus":0,"node_selector":{},"tolerations":[]},"train":{"gpus":0,"node_selector":{},"tolerations":[]},"evaluate":{"gpus":0,"node_selector":{},"tolerations":[]}},"delegates":false,"target":"kubeflow"}'
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
    exec-extract:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - extract
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef extract(\n    snapshot: Input[Artifact], config: str, overrides:\
          \ str, run: str, image: str, extracted: Output[Artifact]\n) -> None:\n \
          \   \"\"\"Decodes the video files that are new, and runs the pretrained\
          \ encoders on them, with Beam.\"\"\"\n    from filmgate.components.extract.stage\
          \ import step\n    from filmgate.runs.private_settings import load_private_settings\n\
          \n    load_private_settings(config, overrides)\n    step(snapshot.path,\
          \ run, image, extracted.path)\n\n"
        env:
        - name: PYTHONSAFEPATH
          value: '1'
        - name: KERAS_BACKEND
          value: tensorflow
        - name: FILMGATE_PLACEMENT
          value: '{"format":2,"cluster":{"retries":2,"start_minutes":30.0,"extract":{"gpus":0,"node_selector":{},"tolerations":[]},"preprocess":{"gpus":0,"node_selector":{},"tolerations":[]},"train":{"gpus":0,"node_selector":{},"tolerations":[]},"evaluate":{"gpus":0,"node_selector":{},"tolerations":[]}},"delegates":false,"target":"kubeflow"}'
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
    exec-notify:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - notify
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef notify(config: str, workdir: str, overrides: str, run: str) ->\
          \ None:\n    \"\"\"Tells the webhook how the run ended, and fails if the\
          \ run did.\"\"\"\n    from filmgate.components.notify.stage import step\n\
          \n    step(config, workdir, overrides, run)\n\n"
        env:
        - name: PYTHONSAFEPATH
          value: '1'
        - name: KERAS_BACKEND
          value: tensorflow
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
    exec-preprocess:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - preprocess
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef preprocess(\n    snapshot: Input[Artifact], config: str, overrides:\
          \ str, run: str, image: str, dataset: Output[Artifact]\n) -> None:\n   \
          \ \"\"\"Validates, packs, splits and analyses the data, with Beam and tensorflow-transform.\"\
          \"\"\n    from filmgate.components.preprocess.stage import step\n    from\
          \ filmgate.runs.private_settings import load_private_settings\n\n    load_private_settings(config,\
          \ overrides)\n    step(snapshot.path, run, image, dataset.path)\n\n"
        env:
        - name: PYTHONSAFEPATH
          value: '1'
        - name: KERAS_BACKEND
          value: tensorflow
        - name: FILMGATE_PLACEMENT
          value: '{"format":2,"cluster":{"retries":2,"start_minutes":30.0,"extract":{"gpus":0,"node_selector":{},"tolerations":[]},"preprocess":{"gpus":0,"node_selector":{},"tolerations":[]},"train":{"gpus":0,"node_selector":{},"tolerations":[]},"evaluate":{"gpus":0,"node_selector":{},"tolerations":[]}},"delegates":false,"target":"kubeflow"}'
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
    exec-preprocess-2:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - preprocess
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef preprocess(\n    snapshot: Input[Artifact], config: str, overrides:\
          \ str, run: str, image: str, dataset: Output[Artifact]\n) -> None:\n   \
          \ \"\"\"Validates, packs, splits and analyses the data, with Beam and tensorflow-transform.\"\
          \"\"\n    from filmgate.components.preprocess.stage import step\n    from\
          \ filmgate.runs.private_settings import load_private_settings\n\n    load_private_settings(config,\
          \ overrides)\n    step(snapshot.path, run, image, dataset.path)\n\n"
        env:
        - name: PYTHONSAFEPATH
          value: '1'
        - name: KERAS_BACKEND
          value: tensorflow
        - name: FILMGATE_PLACEMENT
          value: '{"format":2,"cluster":{"retries":2,"start_minutes":30.0,"extract":{"gpus":0,"node_selector":{},"tolerations":[]},"preprocess":{"gpus":0,"node_selector":{},"tolerations":[]},"train":{"gpus":0,"node_selector":{},"tolerations":[]},"evaluate":{"gpus":0,"node_selector":{},"tolerations":[]}},"delegates":false,"target":"kubeflow"}'
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
    exec-push:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - push
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef push(snapshot: Input[Artifact], evaluation: Input[Artifact],\
          \ run: str) -> str:\n    \"\"\"Records the outcome, and publishes the candidate\
          \ if it passed.\"\"\"\n    from filmgate.components.push.stage import step\n\
          \n    return step(snapshot.path, evaluation.path, run)\n\n"
        env:
        - name: PYTHONSAFEPATH
          value: '1'
        - name: KERAS_BACKEND
          value: tensorflow
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
    exec-push-2:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - push
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef push(snapshot: Input[Artifact], evaluation: Input[Artifact],\
          \ run: str) -> str:\n    \"\"\"Records the outcome, and publishes the candidate\
          \ if it passed.\"\"\"\n    from filmgate.components.push.stage import step\n\
          \n    return step(snapshot.path, evaluation.path, run)\n\n"
        env:
        - name: PYTHONSAFEPATH
          value: '1'
        - name: KERAS_BACKEND
          value: tensorflow
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
    exec-snapshot:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - snapshot
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef snapshot(config: str, workdir: str, overrides: str, run: str,\
          \ snapshot: Output[Artifact]) -> str:\n    \"\"\"Lists and fingerprints\
          \ the inputs, pins the champion, and says whether anything has changed.\"\
          \"\"\n    from filmgate.components.snapshot.stage import step\n\n    return\
          \ step(config, workdir, overrides, run, snapshot.path)\n\n"
        env:
        - name: PYTHONSAFEPATH
          value: '1'
        - name: KERAS_BACKEND
          value: tensorflow
        - name: FILMGATE_PLACEMENT
          value: '{"format":2,"cluster":{"retries":2,"start_minutes":30.0,"extract":{"gpus":0,"node_selector":{},"tolerations":[]},"preprocess":{"gpus":0,"node_selector":{},"tolerations":[]},"train":{"gpus":0,"node_selector":{},"tolerations":[]},"evaluate":{"gpus":0,"node_selector":{},"tolerations":[]}},"delegates":false,"target":"kubeflow"}'
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
    exec-train:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - train
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef train(snapshot: Input[Artifact], dataset: Input[Artifact], run:\
          \ str, training: Output[Artifact]) -> None:\n    \"\"\"Fits the model, and\
          \ keeps the epoch that validates best.\"\"\"\n    from filmgate.components.train.stage\
          \ import step\n\n    step(snapshot.path, dataset.path, run, training.path)\n\
          \n"
        env:
        - name: PYTHONSAFEPATH
          value: '1'
        - name: KERAS_BACKEND
          value: tensorflow
        - name: FILMGATE_PLACEMENT
          value: '{"format":2,"cluster":{"retries":2,"start_minutes":30.0,"extract":{"gpus":0,"node_selector":{},"tolerations":[]},"preprocess":{"gpus":0,"node_selector":{},"tolerations":[]},"train":{"gpus":0,"node_selector":{},"tolerations":[]},"evaluate":{"gpus":0,"node_selector":{},"tolerations":[]}},"delegates":false,"target":"kubeflow"}'
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
    exec-train-2:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - train
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef train(snapshot: Input[Artifact], dataset: Input[Artifact], run:\
          \ str, training: Output[Artifact]) -> None:\n    \"\"\"Fits the model, and\
          \ keeps the epoch that validates best.\"\"\"\n    from filmgate.components.train.stage\
          \ import step\n\n    step(snapshot.path, dataset.path, run, training.path)\n\
          \n"
        env:
        - name: PYTHONSAFEPATH
          value: '1'
        - name: KERAS_BACKEND
          value: tensorflow
        - name: FILMGATE_PLACEMENT
          value: '{"format":2,"cluster":{"retries":2,"start_minutes":30.0,"extract":{"gpus":0,"node_selector":{},"tolerations":[]},"preprocess":{"gpus":0,"node_selector":{},"tolerations":[]},"train":{"gpus":0,"node_selector":{},"tolerations":[]},"evaluate":{"gpus":0,"node_selector":{},"tolerations":[]}},"delegates":false,"target":"kubeflow"}'
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
pipelineInfo:
  description: Retrains a video classifier, and pushes it if held-out videos show
    it to be better.
  name: filmgate
root:
  dag:
    tasks:
      exit-handler-1:
        componentRef:
          name: comp-exit-handler-1
        inputs:
          parameters:
            pipelinechannel--config:
              componentInputParameter: config
            pipelinechannel--image:
              componentInputParameter: image
            pipelinechannel--overrides:
              componentInputParameter: overrides
            pipelinechannel--workdir:
              componentInputParameter: workdir
        taskInfo:
          name: retrain
      notify:
        cachingOptions: {}
        componentRef:
          name: comp-notify
        dependentTasks:
        - exit-handler-1
        inputs:
          parameters:
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
            config:
              componentInputParameter: config
            overrides:
              componentInputParameter: overrides
            pipelinechannel--image:
              componentInputParameter: image
            run:
              runtimeValue:
                constant: '{{$.pipeline_job_uuid}}'
            workdir:
              componentInputParameter: workdir
        taskInfo:
          name: notify
        triggerPolicy:
          strategy: ALL_UPSTREAM_TASKS_COMPLETED
  inputDefinitions:
    parameters:
      config:
        description: The URI of a config file, or the YAML itself.
        parameterType: STRING
      image:
        defaultValue: filmgate:latest
        description: The container image of every step.
        isOptional: true
        parameterType: STRING
      overrides:
        defaultValue: ''
        description: Settings such as `train.epochs=5,gate.metric=map`.
        isOptional: true
        parameterType: STRING
      workdir:
        description: Where stages keep their work between runs.
        parameterType: STRING
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
---
platforms:
  kubernetes:
    deploymentSpec:
      executors:
        exec-train:
          fieldPathAsEnv:
          - fieldPath: metadata.name
            name: FILMGATE_POD_NAME
          - fieldPath: metadata.namespace
            name: FILMGATE_POD_NAMESPACE
        exec-train-2:
          fieldPathAsEnv:
          - fieldPath: metadata.name
            name: FILMGATE_POD_NAME
          - fieldPath: metadata.namespace
            name: FILMGATE_POD_NAMESPACE
