# frozen_string_literal: true

# Loaded into `puppet apply`: keeps a report-only run from changing anything, and notes what the report does not say.
require 'json'
require 'puppet'
require 'puppet/pops'
require 'puppet/pops/lookup/global_data_provider'
require 'puppet/transaction/event'
require 'puppet/util/storage'
require_relative 'privacy'
require_relative 'review'

# What linuxaid-agents adds to Puppet.
module LinuxaidAgents
  REPORT_ONLY = ARGV.include?('--noop')
  GUARD_INACTIVE = 77
  LOOKED_UP = {} # Each key with its value, if it has one.

  # `--noop` alone still applies resources marked `noop => false`. The catalog of Puppet's own directories is exempt.
  module Guard
    def noop?
      catalog.nil? || catalog.host_config? || super
    end
  end

  # What Puppet stores tells it which schedules are served and which audited changes are seen, so a report must not.
  module Forget
    def store; end
  end

  # Checks the guard on the real resources, has them reviewed, and marks that the node's catalog is being applied.
  module Start
    def apply(*)
      if host_config?
        exit!(GUARD_INACTIVE) if REPORT_ONLY && !(Puppet[:noop] && resources.all?(&:noop?))
        LinuxaidAgents.review(self)
        File.write(File.join(__dir__, 'began.json'), JSON.generate(LOOKED_UP.keys))
      end
      super
    end
  end

  # Records the keys that are asked of the global Hiera layer.
  module Lookups
    def unchecked_key_lookup(key, *)
      LOOKED_UP[key.root_key] ||= nil
      super.tap { LOOKED_UP[key.root_key] = _1 }
    end
  end

  # The report would show text without an encoding, such as a file's checksum, in base64.
  module PlainText
    def to_data_hash
      @previous_value, @desired_value = [@previous_value, @desired_value].map do |value|
        text = value.dup.force_encoding('UTF-8') if value.is_a?(String)
        text&.valid_encoding? ? text : value
      end
      super
    end
  end

  if REPORT_ONLY
    exit!(GUARD_INACTIVE) unless Puppet::Type.method_defined?(:noop?) && Puppet::Resource::Catalog.method_defined?(:apply)
    Puppet::Type.prepend(Guard)
    Puppet::Util::Storage.singleton_class.prepend(Forget)
  end
  Puppet::Resource::Catalog.prepend(Start)
  Puppet::Transaction::Event.prepend(PlainText)
  Puppet::Pops::Lookup::GlobalDataProvider.prepend(Lookups)
end

begin
  require_relative 'trace'
rescue ScriptError, StandardError
  # A Puppet that cannot be traced gets only full runs.
end
