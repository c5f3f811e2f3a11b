name: Belay
description: Hand a task to an agent that works in a sandbox, and succeeds only if your check passes.

inputs:
  task:
    description: What to do. It is passed on as text, so it may quote an issue.
    required: true
  verify:
    description: The command that has to pass, such as `npm test`.
    required: true
  model:
    description: As PROVIDER/ID. The default goes by the key that you set in `env`.
  protect:
    description: Files that must not change, one pattern a line.
  allow-host:
    description: Hosts that commands may reach, one a line. By default they reach none.
  allow-check-changes:
    description: Set to true for a task that is meant to change tests.
    default: "false"
  trust:
    description: Set to true to obey the hooks and other settings in the repository's belay.json and .mcp.json.
    default: "false"
  max-steps:
    description: The most steps that the run may take.
  max-cost:
    description: The most that the run may cost, in US dollars.
  deadline:
    description: The longest that the run may take, in seconds.
  working-directory:
    description: The folder to work in.
    default: .

outputs:
  outcome:
    description: completed, failed, paused or stopped, or `refused` if the run never began.
    value: ${{ steps.run.outputs.outcome }}
  reason:
    description: Why it didn't complete.
    value: ${{ steps.run.outputs.reason }}
  verified:
    description: true if the check ran and passed.
    value: ${{ steps.run.outputs.verified }}
  changed:
    description: true if the run changed any file.
    value: ${{ steps.run.outputs.changed }}
  answer:
    description: The model's final answer.
    value: ${{ steps.run.outputs.answer }}
  patch:
    description: The path of a file with the changes, for `git apply`. Empty if there are none.
    value: ${{ steps.run.outputs.patch }}
  session:
    description: The session's id.
    value: ${{ steps.run.outputs.session }}

runs:
  using: composite
  steps:
    - name: Install the sandbox
      if: runner.os == 'Linux'
      shell: bash
      run: |
        command -v bwrap >/dev/null && exit
        sudo apt-get update -qq
        sudo apt-get install -y -qq bubblewrap
        # From Ubuntu 24.04 on, bubblewrap needs its AppArmor profile.
        if [ "$(sysctl -n kernel.apparmor_restrict_unprivileged_userns 2>/dev/null)" = 1 ]; then
          sudo apt-get install -y -qq apparmor-profiles
          sudo apparmor_parser -r /usr/share/apparmor/extra-profiles/bwrap-userns-restrict
        fi

    - name: Build Belay
      shell: bash
      working-directory: ${{ github.action_path }}
      run: npm ci --ignore-scripts --include=dev --no-audit --no-fund && npm run build

    - name: Run the task
      id: run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # The inputs travel as JSON in a variable. Written into the script, they would be read as shell code.
      env:
        BELAY_ACTION_INPUTS: ${{ toJSON(inputs) }}
      run: node "$GITHUB_ACTION_PATH/dist/action.js"
