set -e
# The entry before the last checkout that left the branch is where the branch ended.
tip=$(git reflog --format='%H %gs' | awk 'left { print $1; exit } /moving from retry to/ { left = 1 }')
git branch retry "$tip"
stash=$(git fsck --unreachable --no-reflogs | awk '$2 == "commit" { print $3 }' |
    git log --stdin --no-walk --merges --grep=timeouts --format=%H)
git stash store -m "On main: longer timeouts" "$stash"
