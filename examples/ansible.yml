# Installs gresgate, upgrades it alone or together with Slurm, or rolls either back. docs/install.md has the procedure.
#
#   ansible-playbook -i INVENTORY ansible.yml -e '{"packages": ["/srv/new/gresgate.deb"]}'
#
# The inventory has the groups `controllers`, `nodes` and `logins`. They are done in that order.
- name: Put a build of gresgate in place
  hosts: controllers:nodes:logins
  become: true
  serial: [1, 10%]
  any_errors_fatal: true
  vars:
    # Files on each machine: gresgate's package and, for another major release, those of Slurm too.
    packages: []
    slurm_conf: /etc/slurm/slurm.conf
    restart: systemctl restart
    install:
      Debian: [apt-get, install, --yes, --reinstall, --allow-downgrades, --no-remove]
      RedHat: [dnf, install, --assumeyes]
  environment:
    SLURM_CONF: "{{ slurm_conf }}"
  tasks:
    - name: Install the packages in one transaction, so that Slurm never meets a library for another release
      ansible.builtin.command:
        argv: "{{ install[ansible_facts.os_family] + packages }}"

    - name: Ask doctor about the Slurm that is now on disk
      ansible.builtin.command: gresgate doctor --slurm /usr
      changed_when: false

    - name: Restart slurmctld
      ansible.builtin.command: "{{ restart }} slurmctld"
      when: "'controllers' in group_names"

    - name: Restart slurmd
      ansible.builtin.command: "{{ restart }} slurmd"
      when: "'nodes' in group_names"

    - name: Check that sbatch loads the library and reaches the controller
      ansible.builtin.command: sbatch --hold --parsable --output=/dev/null --wrap=true
      register: probe
      until: probe.rc == 0
      retries: 6
      changed_when: false

    - name: Cancel that job
      ansible.builtin.command: scancel {{ probe.stdout.split(';')[0] }}
      changed_when: false
