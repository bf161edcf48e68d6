name: Tianshu
description: Runs one turn of the Tianshu coding agent in the checked-out repository.

inputs:
  prompt:
    description: The task. It is data, so it cannot start a command or attach a file.
    required: true
  mode:
    description: acceptEdits, in which commands run in the sandbox; or plan, default or bypass.
    default: acceptEdits
  model:
    description: "[PROVIDER/]ID. Pass the provider's key in env."
  allow:
    description: Permission rules that run without asking, one a line.
  max-cost:
    description: Stop before spending more than this many US dollars.

outputs:
  ok:
    description: true or false.
    value: ${{ steps.run.outputs.ok }}
  answer:
    description: The final answer.
    value: ${{ steps.run.outputs.answer }}
  exit-code:
    description: The run's exit code. The step fails unless it is 0.
    value: ${{ steps.run.outputs.exit-code }}
  result:
    description: The whole result, as JSON.
    value: ${{ steps.run.outputs.result }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false

    - name: Install Tianshu
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/tianshu"
        "$RUNNER_TEMP/tianshu/bin/pip" install --quiet -c "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH"

    # A self-hosted runner outlives the job, so its packages and kernel settings are left to its owner.
    - name: Set up the sandbox
      if: runner.os == 'Linux' && runner.environment == 'github-hosted' && inputs.mode != 'bypass'
      shell: bash
      run: |
        sudo apt-get update -qq
        sudo apt-get install -y -qq bubblewrap ripgrep
        # Since 24.04, Ubuntu denies the user namespaces that bubblewrap needs.
        if [ -e /proc/sys/kernel/apparmor_restrict_unprivileged_userns ]; then
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
        fi

    - name: Run Tianshu
      id: run
      shell: bash
      env:
        INPUT_PROMPT: ${{ inputs.prompt }}
        INPUT_MODE: ${{ inputs.mode }}
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_ALLOW: ${{ inputs.allow }}
        INPUT_MAX_COST: ${{ inputs.max-cost }}
      run: |
        if ! [[ $INPUT_PROMPT =~ [^[:space:]] ]]; then
          echo "::error::The prompt is empty. Give one under with.prompt."
          exit 2
        fi
        flags=("--mode=${INPUT_MODE:-acceptEdits}")
        if [ -n "$INPUT_MODEL" ]; then flags+=("--model=$INPUT_MODEL"); fi
        if [ -n "$INPUT_MAX_COST" ]; then flags+=("--max-cost=$INPUT_MAX_COST"); fi
        while read -r rule; do
          if [ -n "$rule" ]; then flags+=("--allow=$rule"); fi
        done <<<"$INPUT_ALLOW"

        # The log quotes the model, whose lines must not count as workflow commands.
        bin="$RUNNER_TEMP/tianshu/bin"
        pause=$("$bin/python" -I -c 'import secrets; print(secrets.token_hex())')
        echo "::stop-commands::$pause"
        # What is piped in behind a typed prompt is quoted text.
        code=0
        result=$("$bin/tianshu" --output-format json "${flags[@]}" --stdin -p "Your task:" <<<"$INPUT_PROMPT") || code=$?
        "$bin/python" -I -X utf8 -c '
        import json, os, secrets, sys

        result = json.load(sys.stdin)
        print(result["answer"])
        outputs = {"ok": json.dumps(result["ok"]), "answer": result["answer"]}
        outputs |= {"exit-code": result["exit_code"], "result": json.dumps(result)}
        with open(os.environ["GITHUB_OUTPUT"], "a") as file:
            for name, value in outputs.items():
                end = secrets.token_hex()
                file.write(f"{name}<<{end}\n{value}\n{end}\n")
        ' <<<"$result" || code=1
        echo "::$pause::"
        exit "$code"
