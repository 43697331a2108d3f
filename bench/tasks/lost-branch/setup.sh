# The commit ids in grade.py depend on every setting here.
unset "${!GIT_@}" XDG_CONFIG_HOME
export HOME=/nonexistent GIT_CONFIG_NOSYSTEM=1
export GIT_AUTHOR_DATE="2025-03-03T10:00:00Z" GIT_COMMITTER_DATE="2025-03-03T10:00:00Z"

git init -q -b main --template= --object-format=sha1
git config user.name dev
git config user.email dev@example.invalid

printf 'url = http://localhost:8000\ntimeout = 5\n' > client.ini
echo '# Client' > README.md
git add .
git commit -qm "Add the client's settings"

git checkout -qb retry
echo 'attempts = 3' >> client.ini
git commit -qam "Retry failed requests"
echo 'backoff = 20' >> client.ini
git commit -qam "Back off between attempts"
printf 'url = http://localhost:8000\ntimeout = 5\nattempts = 3\nbackoff = 2\n' > client.ini
git commit -qa --amend --no-edit
echo 'jitter = 1' >> client.ini
git commit -qam "Add jitter to retries"
git reset -q --hard HEAD~

git checkout -q main
echo 'read_timeout = 30' >> client.ini
git stash push -qm "longer timeouts"
echo 'debug = true' >> client.ini
git stash push -qm "debug output"
echo 'Settings are in client.ini.' >> README.md
git commit -qam "Say where the settings are"

git branch -qD retry
git stash clear
echo 'Ask before changing the URL.' >> README.md
echo 'Try the staging server.' > notes.txt
