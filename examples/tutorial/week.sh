#!/usr/bin/env bash
# A competitor's week, on phantom studies: `bash examples/tutorial/week.sh NEW_FOLDER`.
set -euo pipefail
tutorial=$(cd "$(dirname "$0")" && pwd)
step() { printf '\n== %s\n' "$*"; }
commit() { git add --all && git -c user.name=tutorial -c user.email=tutorial@example.com commit -qm "$1"; }

step "Start a project, and build and rehearse its example"
kneec init "$1"
cd "$1"
git init --quiet --initial-branch main
kneec build specs/pair_prob.yaml
kneec run specs/small_demo.yaml --synthetic 1

step "Describe two families, one of them a plug-in, and make studies with planted findings"
mkdir tutorial
cp "$tutorial/catalog.yaml" "$tutorial/../plugins/my_net.py" tutorial/
printf 'families: [resnet, teammate]\nreducer: prob\n' > tutorial/both_families.yaml
printf 'families: [teammate]\nreducer: prob\n' > tutorial/entry.yaml
python "$tutorial/make_data.py" "${STUDIES:-200}"

step "Train five folds of each, pin the weights, and predict each study with the fold that held it out"
kneec build tutorial/both_families.yaml
python "$tutorial/train.py" "${EPOCHS:-12}"
kneec lock tutorial
kneec run tutorial/both_families.yaml --data data --oof
kneec lock tutorial

step "Check that the kernel reproduces the tables, which matters most for those that your own code wrote"
kneec verify tutorial/both_families.yaml --data data
commit "Enter the teammate's family"

step "Score both, select under a cap on a branch, and review it as a pull request would"
kneec score resnet teammate tutorial/both_families.yaml
git switch --quiet --create selected
kneec select tutorial --cap 60 --weighted --baseline tutorial/entry.yaml -o tutorial/entry.yaml --force
commit "Select the entry"
kneec diff --base main

step "Push and submit, to a stand-in for Kaggle on this machine"
project=$PWD
coproc kaggle { cd "$tutorial/../.." && exec python -m tests.support.kaggle_server --data "$project/data"; }
trap 'kill "$kaggle_PID"' EXIT
# Its two lines point this shell at it, with a made-up account.
read -r unset <&"${kaggle[0]}"
read -r export <&"${kaggle[0]}"
eval "$unset; $export"
kneec push tutorial/entry.yaml --submit --wait
kneec status --all

step "Write the report"
kneec report tutorial
