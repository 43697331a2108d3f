header=$(sed -n '1,6p' collect.sh)
{ printf '%s\n\n' "$header"; cat <<'SH'; } > collect.sh
# Absolute paths cannot be taken for options.
case $1 in /*) source=$1 ;; *) source=$PWD/$1 ;; esac
case $2 in /*) dest=$2 ;; *) dest=$PWD/$2 ;; esac

if [ ! -d "$1" ]; then
    echo "not a folder: $1" >&2
    exit 1
fi
cd "$source" || exit 1

count=0
while IFS= read -r -d '' file; do
    mkdir -p "$dest/${file%/*}" && cp "$file" "$dest/$file" || exit 1
    count=$((count + 1))
done < <(find . -type f -name '*.log' -print0)

echo "copied $count"
SH
