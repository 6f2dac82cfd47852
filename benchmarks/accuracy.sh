#!/usr/bin/env bash
# The measurements of docs/accuracy.md: benchmarks/accuracy.sh DATA OUT [PART...]
# DATA holds dev/, train/, corpora/ and tasks.json. ROWS=N measures N rows of each file instead of the counts here.
set -euo pipefail
here=$(dirname "$0") data=$1 out=$2
shift 2

evaluate() { # NAME ROWS ARGUMENTS...
  echo "== $1"
  python -m art eval "${@:3}" -o "$out/$1" --limit "${ROWS:-$2}" --descriptions "$data/tasks.json" --project "$here"
}
dev() { for name in "$@"; do echo "$data/dev/$name.jsonl"; done; }
compare() { evaluate "$@" --strategy cot,no-library,art --max-tokens 1600; }

word_problems() {
  compare gsm8k 100 "$(dev gsm8k)"
  compare gsm_hard 100 "$(dev gsm_hard)" --scorer auto:0.01
  compare mgsm 40 $(dev mgsm_{de,zh})
}
bbh() {
  compare bbh 10 $(dev bbh_{boolean_expressions,dyck_languages,geometric_shapes,logical_deduction_five_objects} \
    bbh_{multistep_arithmetic_two,navigate,object_counting,temporal_sequences} \
    bbh_{tracking_shuffled_objects_five_objects,web_of_lies,word_sorting})
}
no_tools() {
  compare no_tools 40 $(dev bbh_{snarks,disambiguation_qa,sports_understanding} mmlu_{astronomy,high_school_geography})
}
casual() { compare casual 60 "$here/data/casual_held_out.jsonl" --scorer auto:0.5%; }

for part in ${@:-word_problems bbh no_tools casual}; do "$part"; done
