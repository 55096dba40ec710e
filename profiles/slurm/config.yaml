# Use with `da4icl run --slurm`, or `snakemake --profile profiles/slurm`. docs/workflow.md says what to change.
executor: slurm
jobs: 16  # model jobs in the queue at once; the cheap rules run where Snakemake does
local-cores: 2
retries: 2  # each with more memory and time
latency-wait: 60
# The plugin takes sacct whenever it is installed, and hangs where accounting is off. squeue is always there.
slurm-status-command: squeue
default-resources:
  cpus_per_task: 4
  # slurm_account: my_lab
  # gpu_partition: gpu  # for the jobs that need a GPU
  # slurm_partition: short  # for the others; by default the cluster's own default
  # gres: gpu:1  # where the site wants --gres in place of --gpus
