#!/usr/bin/env bash
# Makes the ready model's linker: its sets, its training and its export. The same command resumes it.
#
#   launch/ready.sh SOURCES WORKDIR [--config.KEY=VALUE ...]
#
# docs/ready-model.md lists what SOURCES holds. The model is written to WORKDIR/export.
set -euo pipefail

if (($# < 2)); then
  echo "Usage: launch/ready.sh SOURCES WORKDIR [--config.KEY=VALUE ...]" >&2
  exit 2
fi
sources=$1 workdir=$2
shift 2
export COREFQA_DATA=$workdir/data

novels=()
while read -r name || [[ -n $name ]]; do
  novels+=("$sources/litbank/conll/${name%.tsv*}.conll")
done <"$sources/litbank/split0/train.ids"

corefqa prepare "$sources"/quoref/quoref-train-{part,extra}.json --name quoref_both
corefqa split quoref_both --parts ready_quoref=0.94,ready_quoref_held=0.06
corefqa prepare "$sources/multispanqa/train-part.json" --name ready_multispanqa
corefqa prepare "$sources/gap/gap-development.tsv" --name ready_gap
corefqa convert "${novels[@]}" --anaphors third-person --antecedent chain --max-words 0 --name ready_litbank
# LitBank marks only people and places, so GUM alone can teach which pronouns refer to nothing.
# The texts of its other genres are not all free for commercial use.
corefqa convert "$sources"/gum/ontogum_conll/GUM_{academic,bio,court,interview,news,voyage}_* \
  --antecedent chain --unlinked --max-words 0 --name ready_gum

corefqa train --config=ready --workdir "$workdir/run" --config.max_steps=600 \
  --config.encoder_revision=adc3b06f79f797d1c575d5479d6f5efe54a9e3b4 "$@"
corefqa export "$workdir/run" --adapter --out "$workdir/export" \
  --calibrate ready_quoref_held --calibrate "$sources/gap/gap-validation.tsv"
