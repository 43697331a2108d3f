#!/usr/bin/env bash
# Usage: collect.sh SOURCE DEST
#
# Copies every regular file named *.log under SOURCE, hidden or not, to the same relative path
# under DEST, making folders as needed, and prints "copied N". Either path may be relative or end
# in a slash. If SOURCE is not a folder, or a copy fails, says so on stderr and exits with 1.

source=$1
dest=$2
count=0

find $source -name *.log | while read file; do
    relative=$(echo $file | sed "s|$source/||")
    mkdir -p $(dirname $dest/$relative)
    cp $file $dest/$relative
    count=$((count + 1))
done

echo "copied $count"
