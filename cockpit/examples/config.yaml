# An operator's config, for $XDG_CONFIG_HOME/qq/config.yaml. It pins the delegates to one model.
#
# The accountable agent is your own Pi, so its model is Pi's setting: pi-settings.json, beside this
# file, puts it on kimi-coding/k3. Log in to both providers with Pi's /login.
roles:
  implementer:
    model: openai-codex/gpt-5.6-sol:xhigh
  researcher:
    model: openai-codex/gpt-5.6-sol:xhigh
  reviewer:
    model: openai-codex/gpt-5.6-sol:xhigh
